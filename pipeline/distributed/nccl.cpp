#include <cstdlib>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "pipeline/distributed/backends.h"
#include "pipeline/distributed/network.h"
#include "pipeline/run/provenance.h"

namespace trainyard::distributed {
namespace {

void set_unless_given(const char* name, const std::string& value) {
  setenv(name, value.c_str(), /*replace=*/0);
}

}  // namespace

BackendPointer connect_nccl(const StorePointer& store, const Membership& member,
                            bool some_gpus_are_shared) {
  // Our watchdog ends the job, and names the cause. LibTorch's would abort with a stack trace.
  for (const char* name : {"TORCH_NCCL_ASYNC_ERROR_HANDLING", "TORCH_NCCL_ENABLE_MONITORING",
                           "TORCH_NCCL_DUMP_ON_TIMEOUT", "TORCH_NCCL_PROPAGATE_ERROR"}) {
    set_unless_given(name, "0");
  }
  // All its buffers at once, so that the memory plan can count them.
  set_unless_given("NCCL_RUNTIME_CONNECT", "0");
  if (member.on_one_host) set_unless_given("NCCL_SOCKET_IFNAME", "lo");
  if (some_gpus_are_shared) {
    // NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
    set_unless_given("NCCL_HOSTID", host_name() + "-" + std::to_string(member.rank));
    for (const char* name : {"NCCL_IB_DISABLE", "NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE"}) {
      set_unless_given(name, "1");
    }
  }
  // At a high priority a reduction starts as soon as its bucket is ready.
  const auto options = c10d::ProcessGroupNCCL::Options::create(/*is_high_priority_stream=*/true);
  options->timeout = kNoTimeout;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, member.rank, member.size, options);
}

}  // namespace trainyard::distributed
