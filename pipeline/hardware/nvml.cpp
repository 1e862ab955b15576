#include "pipeline/hardware/nvml.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

// NVML comes with the driver, so it is loaded at run time. Not every toolkit has its header.
namespace trainyard::hardware {
namespace {

struct ProcessInfo {
  unsigned pid;
  std::int64_t used_bytes;  // -1 if unknown
  unsigned gpu_instance;
  unsigned compute_instance;
};

template <class... Arguments>
bool call(const char* function, Arguments... arguments) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  void* address = library == nullptr ? nullptr : dlsym(library, function);
  return address != nullptr && reinterpret_cast<int (*)(Arguments...)>(address)(arguments...) == 0;
}

}  // namespace

std::optional<std::int64_t> nvml_process_bytes(const char* pci_bus_id) {
  void* device = nullptr;
  unsigned count = 1024;
  std::vector<ProcessInfo> processes(count);
  if (!call("nvmlInit_v2") || !call("nvmlDeviceGetHandleByPciBusId_v2", pci_bus_id, &device) ||
      !call("nvmlDeviceGetComputeRunningProcesses_v3", device, &count, processes.data())) {
    return std::nullopt;
  }
  processes.resize(count);
  // In a container the ids are the host's, but a lone process can only be this one.
  const auto own =
      count == 1 ? processes.begin()
                 : std::ranges::find(processes, static_cast<unsigned>(getpid()), &ProcessInfo::pid);
  if (own == processes.end() || own->used_bytes < 0) return std::nullopt;
  return own->used_bytes;
}

}  // namespace trainyard::hardware
