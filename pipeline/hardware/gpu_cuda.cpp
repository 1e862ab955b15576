#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <ATen/ops/zeros.h>
#include <c10/cuda/CUDAAllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <array>
#include <bit>

#include "models/kernels/hopper/available.h"
#include "models/kernels/probe.h"
#include "pipeline/hardware/gpu.h"
#include "pipeline/hardware/nvml.h"

namespace trainyard::hardware {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;
using c10::cuda::current_device;

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string bus_id_of(int index) {
  std::array<char, 32> bus_id{};
  C10_CUDA_CHECK(cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), index));
  return bus_id.data();
}

std::string explain_no_device(cudaError_t status) {
  if (driver_cuda_version().empty() || status == cudaErrorStubLibrary) {
    return "the NVIDIA driver's library was not found; install the driver, or start the "
           "container with --gpus all";
  }
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the driver supports CUDA {} but this build needs {}; update the driver, or "
        "build with CUDA 12 (docs/install.md)",
        driver_cuda_version(), cuda_version());
  }
  return fmt::format("CUDA reports \"{}\"; check nvidia-smi and CUDA_VISIBLE_DEVICES",
                     cudaGetErrorString(status));
}

// Empty if both our kernels and LibTorch's run.
std::string try_kernels(const Gpu& gpu) {
  if (const cudaError_t status = cudaSetDevice(gpu.index); status != cudaSuccess) {
    return fmt::format("the {} reports \"{}\"; see in nvidia-smi who is using it", gpu.name,
                       cudaGetErrorString(status));
  }
  if (kernels::capability_compiled_for() == 0) {
    return fmt::format("this build has no kernels for the {} (sm_{}); {} (docs/install.md)",
                       gpu.name, gpu.capability,
                       gpu.capability < 75
                           ? "build with CUDA 12"
                           : fmt::format("build again with CUDAARCHS={}", gpu.capability));
  }
  try {
    at::zeros({1}, at::kCUDA).add(1).item();
    return "";
  } catch (const c10::Error& error) {
    const std::string_view cause = error.what_without_backtrace();
    return fmt::format(
        "LibTorch fails on the {} ({}); use a LibTorch built for sm_{} (docs/install.md)", gpu.name,
        cause.substr(0, cause.find('\n')), gpu.capability);
  }
}

}  // namespace

std::vector<Gpu> visible_gpus() {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess) return {};
  std::vector<Gpu> gpus;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, index));
    const auto uuid = std::bit_cast<std::array<std::uint8_t, 16>>(properties.uuid);
    gpus.push_back({properties.name, (10 * properties.major) + properties.minor,
                    static_cast<std::int64_t>(properties.totalGlobalMem), index,
                    fmt::format("{:02x}", fmt::join(uuid, "")), bus_id_of(index)});
  }
  return gpus;
}

GpuProbe open_gpu(int local_rank) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    return {.problem = explain_no_device(status)};
  }
  Gpu gpu = visible_gpus().at(local_rank % std::max(count, 1));
  if (std::string problem = try_kernels(gpu); !problem.empty()) {
    return {.problem = std::move(problem), .seen_by_cuda = true};
  }
  static const c10::cuda::CUDAStream stream = c10::cuda::getStreamFromPool();
  c10::cuda::setCurrentCUDAStream(stream);
  gpu.kernel_capability = kernels::capability_compiled_for();
  gpu.has_hopper_kernels = kernels::hopper::available();
  return {.gpu = gpu, .seen_by_cuda = true};
}

std::string cuda_version() { return version_text(CUDART_VERSION); }

std::string driver_cuda_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version == 0 ? "" : version_text(version);
}

std::int64_t free_gpu_bytes() {
  allocator::emptyCache();
  std::size_t free = 0;
  std::size_t total = 0;
  C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
  return static_cast<std::int64_t>(free);
}

double allowed_share_of_gpu() {
  return std::min(allocator::getMemoryFraction(current_device()),
                  allocator::CUDAAllocatorConfig::per_process_memory_fraction());
}

void allow_share_of_gpu(double share) { allocator::setMemoryFraction(share, current_device()); }

void release_gpu_cache() {
  allocator::emptyCache();
  allocator::resetPeakStats(current_device());
}

std::int64_t peak_tensor_bytes() {
  const auto all = static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  return allocator::getDeviceStats(current_device()).allocated_bytes.at(all).peak;
}

std::optional<std::int64_t> process_gpu_bytes() {
  return nvml::Card(bus_id_of(current_device())).bytes_of_this_process();
}

std::shared_ptr<void> pin_host_memory(void* memory, std::size_t bytes, int gpu_index) {
  if (cudaSetDevice(gpu_index) == cudaSuccess &&
      cudaHostRegister(memory, bytes, cudaHostRegisterDefault) == cudaSuccess) {
    return {memory, cudaHostUnregister};
  }
  cudaGetLastError();  // so that no later call reports it
  return nullptr;
}

std::vector<Work> capture_graphs(const std::vector<Work>& launches) {
  // Graphs have a memory pool of their own: give back what the same work took outside it.
  c10::cuda::getCurrentCUDAStream().synchronize();
  allocator::emptyCache();
  const at::cuda::MempoolId_t pool = at::cuda::graph_pool_handle();
  std::vector<Work> replays;
  for (const Work& launch : launches) {
    const auto graph = std::make_shared<at::cuda::CUDAGraph>();
    graph->capture_begin(pool, cudaStreamCaptureModeThreadLocal);
    try {
      launch();
    } catch (...) {
      graph->capture_end();
      throw;
    }
    graph->capture_end();
    replays.emplace_back([graph] { graph->replay(); });
  }
  return replays;
}

}  // namespace trainyard::hardware
