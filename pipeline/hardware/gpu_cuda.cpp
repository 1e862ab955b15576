#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <ATen/ops/zeros.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <array>

#include "models/kernels/probe.h"
#include "pipeline/hardware/gpu.h"
#include "pipeline/hardware/nvml.h"

namespace trainyard::hardware {
namespace {

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string explain_no_device(cudaError_t status) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0 || status == cudaErrorStubLibrary) {
    return "the NVIDIA driver's library was not found; install the driver, or start the "
           "container with --gpus all";
  }
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the driver supports CUDA {} but this build needs {}; update the driver, or "
        "build with CUDA 12 (docs/install.md)",
        version_text(driver), cuda_version());
  }
  return fmt::format("CUDA reports \"{}\"; check nvidia-smi and CUDA_VISIBLE_DEVICES",
                     cudaGetErrorString(status));
}

// Empty if both our kernels and LibTorch's run.
std::string try_kernels(const Gpu& gpu) {
  if (const cudaError_t status = cudaSetDevice(0); status != cudaSuccess) {
    return fmt::format("the {} reports \"{}\"; see in nvidia-smi who is using it", gpu.name,
                       cudaGetErrorString(status));
  }
  if (!kernels::compiled_for_this_gpu()) {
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

GpuProbe open_gpu() {
  int count = 0;
  cudaDeviceProp properties{};
  cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) status = cudaGetDeviceProperties(&properties, 0);
  if (status != cudaSuccess) return {.problem = explain_no_device(status)};

  const Gpu gpu{properties.name, (10 * properties.major) + properties.minor,
                static_cast<std::int64_t>(properties.totalGlobalMem)};
  if (std::string problem = try_kernels(gpu); !problem.empty()) {
    return {.problem = std::move(problem), .seen_by_cuda = true};
  }
  static const c10::cuda::CUDAStream stream = c10::cuda::getStreamFromPool();
  c10::cuda::setCurrentCUDAStream(stream);
  return {.gpu = gpu, .seen_by_cuda = true};
}

std::string cuda_version() { return version_text(CUDART_VERSION); }

std::int64_t free_gpu_bytes() {
  c10::cuda::CUDACachingAllocator::emptyCache();
  std::size_t free = 0;
  std::size_t total = 0;
  C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
  return static_cast<std::int64_t>(free);
}

std::int64_t peak_tensor_bytes() {
  const auto all = static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  return c10::cuda::CUDACachingAllocator::getDeviceStats(0).allocated_bytes.at(all).peak;
}

std::optional<std::int64_t> process_gpu_bytes() {
  std::array<char, 32> bus_id{};
  C10_CUDA_CHECK(cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), 0));
  return nvml_process_bytes(bus_id.data());
}

std::function<void()> capture_graph(const std::function<void()>& launch) {
  // A graph has a memory pool of its own: give back what the same work took outside one.
  c10::cuda::getCurrentCUDAStream().synchronize();
  c10::cuda::CUDACachingAllocator::emptyCache();
  const auto graph = std::make_shared<at::cuda::CUDAGraph>();
  graph->capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
  try {
    launch();
  } catch (...) {
    graph->capture_end();
    throw;
  }
  graph->capture_end();
  return [graph] { graph->replay(); };
}

}  // namespace trainyard::hardware
