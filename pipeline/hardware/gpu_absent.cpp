#include <stdexcept>

#include "pipeline/hardware/gpu.h"

namespace trainyard::hardware {

GpuProbe open_gpu() {
  return {.problem =
              "this Trainyard was built without CUDA; install the CUDA toolkit, so that "
              "nvcc is on the PATH, and build again"};
}

std::string cuda_version() { return ""; }
std::int64_t free_gpu_bytes() { return 0; }
std::int64_t peak_tensor_bytes() { return 0; }
std::optional<std::int64_t> process_gpu_bytes() { return std::nullopt; }

std::function<void()> capture_graph(const std::function<void()>&) {
  throw std::logic_error("this build has no CUDA graphs");
}

}  // namespace trainyard::hardware
