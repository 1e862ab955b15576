#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// This process's one GPU. gpu_cuda.cpp or gpu_absent.cpp implements this, as CMake chooses.
namespace trainyard::hardware {

struct Gpu {
  std::string name;
  int capability = 0;  // 90 for sm_90
  std::int64_t memory_bytes = 0;
  int index = 0;  // among the visible ones
  std::string uuid;
  std::string pci_bus_id;
  // Known once it is open: what this build has for it.
  int kernel_capability = 0;
  bool has_hopper_kernels = false;
};

struct GpuProbe {
  std::optional<Gpu> gpu;
  std::string problem;  // without one: the cause and its fix
  bool seen_by_cuda = false;
};

// It opens none.
std::vector<Gpu> visible_gpus();
// A usable GPU gets a stream of ours as the current one, since the default cannot be captured.
// Ranks beyond the last GPU start again at the first.
GpuProbe open_gpu(int local_rank = 0);

// Empty in a build without CUDA.
std::string cuda_version();
// The newest that the driver supports; also empty without a driver.
std::string driver_cuda_version();

std::int64_t free_gpu_bytes();
// How much LibTorch may take for tensors; PYTORCH_CUDA_ALLOC_CONF can lower it from the start.
double allowed_share_of_gpu();
void allow_share_of_gpu(double share);
// Gives cached memory back to the driver, and starts the next figure afresh.
void release_gpu_cache();
// The most that tensors have taken at once.
std::int64_t peak_tensor_bytes();
// All that the process holds, as nvidia-smi shows it; empty if the driver does not tell.
std::optional<std::int64_t> process_gpu_bytes();

// While the result lives, copies between the GPU and this memory run at full speed. It works on any
// thread, and is null if the system refuses.
std::shared_ptr<void> pin_host_memory(void* memory, std::size_t bytes, int gpu_index);

using Work = std::function<void()>;
// Records each as a CUDA graph without running it, and returns their replays. They share their
// memory, so no tensor that one allocates may outlive it.
std::vector<Work> capture_graphs(const std::vector<Work>& launches);

}  // namespace trainyard::hardware
