#include "pipeline/distributed/store.h"

#include <c10/util/Logging.h>
#include <fmt/format.h>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "pipeline/distributed/network.h"

namespace trainyard::distributed {
namespace {

// So that the header needs none of LibTorch's.
std::shared_ptr<c10d::Store> shared(const c10::intrusive_ptr<c10d::Store>& store) {
  return {store.get(), [store](c10d::Store*) {}};
}

// c10d logs a stack trace for each failure that it also throws.
void quieten_c10d() {
  static const bool once = [] {
    if (!environment_variable("TORCH_CPP_LOG_LEVEL")) FLAGS_caffe2_log_level = c10::GLOG_FATAL;
    return true;
  }();
  static_cast<void>(once);
}

}  // namespace

Store::Store(const Membership& member, std::chrono::duration<double> patience) {
  quieten_c10d();
  if (!wait_for_server(member.address, member.port, patience)) {
    throw std::runtime_error(fmt::format(
        "rank {} found nobody at {}:{} within {:.0f} s (run.timeout); check that rank 0 has "
        "started, and MASTER_ADDR, MASTER_PORT and the firewall",
        member.rank, member.address, member.port, patience.count()));
  }
  const c10d::TCPStoreOptions options{.port = member.port, .timeout = kNoTimeout};
  store_ = shared(c10::make_intrusive<c10d::PrefixStore>(
      "trainyard/" + member.key_prefix,
      c10::make_intrusive<c10d::TCPStore>(member.address, options)));
}

void Store::set(const std::string& key, const std::string& value) { store_->set(key, value); }

std::string Store::replace(const std::string& key, const std::string& expected,
                           const std::string& value) {
  return store_->compareSet(key, expected, value);
}

std::vector<std::string> Store::get(const std::vector<std::string>& keys) {
  std::vector<std::string> values;
  for (const std::vector<std::uint8_t>& bytes : store_->multiGet(keys)) {
    values.emplace_back(bytes.begin(), bytes.end());
  }
  return values;
}

StoreServer::StoreServer(std::uint16_t port, bool loopback_only) : port_(port) {
  quieten_c10d();
  c10d::TCPStoreOptions options{.port = port, .isServer = true, .waitWorkers = false};
  try {
    if (loopback_only) {
      const Listener listener = listen_on_loopback(port);
      options.masterListenFd = listener.descriptor;
      options.port = port_ = listener.port;
    }
    store_ = shared(c10::make_intrusive<c10d::TCPStore>("127.0.0.1", options));
  } catch (const std::exception&) {
    throw std::runtime_error(fmt::format(
        "cannot listen on port {}, which another job may be using; set MASTER_PORT to a free one",
        port));
  }
}

}  // namespace trainyard::distributed
