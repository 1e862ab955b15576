#include <stdexcept>

#include "pipeline/hardware/gpu.h"

namespace trainyard::hardware {

std::vector<Gpu> visible_gpus() { return {}; }

GpuProbe open_gpu(int) {
  return {.problem =
              "this Trainyard was built without CUDA; install the CUDA toolkit, so that "
              "nvcc is on the PATH, and build again"};
}

std::string cuda_version() { return ""; }
std::string driver_cuda_version() { return ""; }
std::int64_t free_gpu_bytes() { return 0; }
double allowed_share_of_gpu() { return 1; }
void allow_share_of_gpu(double) {}
void release_gpu_cache() {}
std::int64_t peak_tensor_bytes() { return 0; }
std::optional<std::int64_t> process_gpu_bytes() { return std::nullopt; }
std::shared_ptr<void> pin_host_memory(void*, std::size_t, int) { return nullptr; }

std::vector<Work> capture_graphs(const std::vector<Work>&) {
  throw std::logic_error("this build has no CUDA graphs");
}

}  // namespace trainyard::hardware
