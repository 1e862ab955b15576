#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

// The first visible GPU. gpu_cuda.cpp or gpu_absent.cpp implements this, as CMake chooses.
namespace trainyard::hardware {

struct Gpu {
  std::string name;
  int capability = 0;  // 90 for sm_90
  std::int64_t memory_bytes = 0;
};

struct GpuProbe {
  std::optional<Gpu> gpu;
  std::string problem;  // without one: the cause and its fix
  bool seen_by_cuda = false;
};

// A usable GPU gets a stream of ours as the current one, since the default cannot be captured.
GpuProbe open_gpu();

// Empty in a build without CUDA.
std::string cuda_version();

std::int64_t free_gpu_bytes();
// The most that tensors have taken at once.
std::int64_t peak_tensor_bytes();
// All that the process holds, as nvidia-smi shows it; empty if the driver does not tell.
std::optional<std::int64_t> process_gpu_bytes();

// Records the GPU work of `launch` as a CUDA graph without running it, and returns its replay.
std::function<void()> capture_graph(const std::function<void()>& launch);

}  // namespace trainyard::hardware
