#include "pipeline/distributed/group.h"

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "pipeline/distributed/backends.h"
#include "pipeline/distributed/key_prefix.h"
#include "pipeline/distributed/network.h"
#include "pipeline/hardware/errors.h"
#include "pipeline/run/provenance.h"

namespace trainyard::distributed {

struct Group::Backends {
  explicit Backends(Store connection) : store(std::move(connection)) {}

  [[nodiscard]] StorePointer store_for(const std::string& backend) const {
    return c10::make_intrusive<c10d::PrefixStore>(
        backend, StorePointer::unsafe_reclaim_from_nonowning(&store.c10d()));
  }

  Store store;
  BackendPointer host;
  BackendPointer device;
  std::function<BackendPointer(const StorePointer&, const Membership&)> connect = connect_gloo;
  std::map<std::string, BackendPointer> of_subgroups;
};

namespace {

// The watchdog's thread is about to end the process.
[[noreturn]] void wait_for_the_end() {
  for (;;) pause();
}

// It shares their memory, so agreeing allocates no tensor when memory has run out.
template <class Value>
std::vector<at::Tensor> as_tensor(std::vector<Value>& values, at::ScalarType type) {
  return {at::from_blob(values.data(), {std::ssize(values)}, type)};
}

std::vector<double> reduced(Group& group, c10d::Backend& backend, std::vector<double> values,
                            c10d::ReduceOp::RedOpType operation) {
  std::vector<at::Tensor> tensor = as_tensor(values, at::kDouble);
  group.await([&] { backend.allreduce(tensor, {.reduceOp = operation})->wait(); });
  return values;
}

}  // namespace

Group::Group() = default;
Group::~Group() = default;

Group::Group(Membership member, std::chrono::duration<double> timeout, Abandon abandon)
    : member_(std::move(member)), abandon_(std::move(abandon)) {
  if (size() == 1) return;
  if (member_.launcher_serves_store && !member_.launcher_is_ours) {
    member_.key_prefix = agree_on_key_prefix(member_, timeout);
  }
  if (leads() && !member_.launcher_serves_store) {
    server_.emplace(member_.port, /*loopback_only=*/member_.address == "127.0.0.1");
  }
  watchdog_ = std::make_unique<Watchdog>(
      member_, timeout, [this](const Verdict& verdict) { this->abandon(verdict); });
  backends_ = std::make_unique<Backends>(Store(member_, timeout));
  await([&] { backends_->host = connect_gloo(backends_->store_for("gloo"), member_); });
  backends_->device = backends_->host;
  member_.repeated = any(member_.repeated);  // torchrun tells only the host on which a rank failed
}

Group& Group::alone() {
  static Group group;
  return group;
}

Share Group::share_of(std::int64_t total) const {
  const std::int64_t least = total / size();
  const std::int64_t larger = total % size();
  return {(rank() * least) + std::min<std::int64_t>(rank(), larger),
          least + (rank() < larger ? 1 : 0)};
}

std::vector<double> Group::sum(std::vector<double> values) {
  if (size() == 1) return values;
  return reduced(*this, *backends_->host, std::move(values), c10d::ReduceOp::SUM);
}

std::vector<double> Group::max(std::vector<double> values) {
  if (size() == 1) return values;
  return reduced(*this, *backends_->host, std::move(values), c10d::ReduceOp::MAX);
}

std::vector<nlohmann::json> Group::gather(const nlohmann::json& own) {
  if (size() == 1) return std::vector<nlohmann::json>(1, own);
  // MessagePack, since a path need not be UTF-8.
  std::vector<std::uint8_t> sent = nlohmann::json::to_msgpack(own);
  sent.resize(static_cast<std::size_t>(max({static_cast<double>(sent.size())})[0]));
  std::vector<std::vector<std::uint8_t>> received(size(), sent);
  std::vector<std::vector<at::Tensor>> outputs(1);
  for (auto& bytes : received) outputs[0].push_back(as_tensor(bytes, at::kByte)[0]);
  std::vector<at::Tensor> inputs = as_tensor(sent, at::kByte);
  await([&] { backends_->host->allgather(outputs, inputs)->wait(); });

  std::vector<nlohmann::json> values;
  values.reserve(received.size());
  for (const auto& bytes : received) {
    values.push_back(nlohmann::json::from_msgpack(bytes, /*strict=*/false));
  }
  return values;
}

nlohmann::json Group::broadcast(const nlohmann::json& own) {
  return gather(leads() ? own : nlohmann::json()).front();
}

void Group::use_gpus(bool some_are_shared) {
  if (size() == 1) return;
  backends_->connect = [=](const StorePointer& store, const Membership& member) {
    return connect_nccl(store, member, some_are_shared);
  };
  backends_->device = backends_->connect(backends_->store_for("nccl"), member_);
  std::vector<at::Tensor> first{at::zeros({1}, at::kCUDA)};
  await([&] {
    backend().allreduce(first)->wait();
    first[0].item();
  });
}

c10d::Backend& Group::backend() const { return *backends_->device; }

c10d::Backend& Group::backend_among(int first, int stride, int count) {
  if (count == size()) return backend();
  const std::string name = fmt::format("ranks-{}-{}-{}", first, stride, count);
  BackendPointer& backend = backends_->of_subgroups[name];
  Membership within = member_;
  within.rank = (rank() - first) / stride;
  within.size = count;
  if (!backend) await([&] { backend = backends_->connect(backends_->store_for(name), within); });
  return *backend;
}

Scope Group::during(Activity activity) {
  if (!watchdog_) return {};
  return {this, [this, before = watchdog_->change_to(activity)](void*) {
            if (watchdog_) watchdog_->change_to(before);
          }};
}

Scope Group::before_abandoning(std::function<void(const Verdict&)> action) {
  const std::scoped_lock lock(last_actions_mutex_);
  last_actions_.push_front(std::move(action));
  return {this, [this, place = last_actions_.begin()](void*) {
            const std::scoped_lock lock(last_actions_mutex_);
            last_actions_.erase(place);
          }};
}

void Group::abandon(const Verdict& verdict) {
  // Held to the end, so that what the actions use is not destroyed under them.
  const std::scoped_lock lock(last_actions_mutex_);
  for (const auto& action : last_actions_) action(verdict);
  abandon_(verdict);
}

void Group::end(Verdict verdict) {
  if (watchdog_) {
    watchdog_->report(std::move(verdict));
  } else {
    abandon(verdict);
  }
  wait_for_the_end();
}

void Group::end(const std::exception& error) {
  const bool bad_input = dynamic_cast<const std::invalid_argument*>(&error) != nullptr;
  end({bad_input ? Verdict::Kind::kBadInput : Verdict::Kind::kFailed,
       (leads() ? "" : fmt::format("rank {} on {}: ", rank(), host_name())) +
           hardware::explain(error)});
}

void Group::await(const std::function<void()>& wait) {
  const Scope waiting = during(Activity::kWaiting);
  try {
    wait();
  } catch (const std::invalid_argument& error) {
    end(error);
  } catch (const std::exception& error) {
    if (!watchdog_) throw;
    const std::string_view cause = error.what();
    watchdog_->report_broken_link(std::string(cause.substr(0, cause.find('\n'))));
    wait_for_the_end();
  }
}

void Group::disband() {
  if (!watchdog_) return;
  barrier();
  watchdog_.reset();
  try {
    // Rank 0's store must outlive all watchdogs. A rank that dies now has done its work.
    backends_->host->barrier({.timeout = std::chrono::seconds(10)})->wait();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace trainyard::distributed
