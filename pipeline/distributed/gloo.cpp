#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "pipeline/distributed/backends.h"
#include "pipeline/distributed/network.h"

namespace trainyard::distributed {
namespace {

bool is_loopback(const std::string& address) {
  return address.starts_with("127.") || address == "::1";
}

// Gloo's own guess is the host's name, which in a container often leads nowhere. On rank 0's host
// even MASTER_ADDR may stand for loopback, and then the route to another host decides.
std::string reachable_address(c10d::Store& store, const Membership& member) {
  std::string own = own_address_towards(member.address);
  store.set("address/" + std::to_string(member.rank), own);
  for (int rank = 0; rank < member.size && is_loopback(own); ++rank) {
    const std::string other = store.get_to_str("address/" + std::to_string(rank));
    if (!is_loopback(other)) own = own_address_towards(other);
  }
  return own;
}

}  // namespace

BackendPointer connect_gloo(const StorePointer& store, const Membership& member) {
  using Gloo = c10d::ProcessGroupGloo;
  const auto options = Gloo::Options::create(kNoTimeout);
  const std::string address = member.on_one_host ? "127.0.0.1" : reachable_address(*store, member);
  if (const std::optional<std::string> names = environment_variable("GLOO_SOCKET_IFNAME")) {
    try {
      options->devices = {Gloo::createDeviceForInterface(names->substr(0, names->find(',')))};
    } catch (const std::exception&) {
      throw std::invalid_argument("GLOO_SOCKET_IFNAME=" + *names +
                                  " names no network interface with an address; see `ip address`");
    }
  } else {
    options->devices = {Gloo::createDeviceForHostname(address)};
  }
  return c10::make_intrusive<Gloo>(store, member.rank, member.size, options);
}

}  // namespace trainyard::distributed
