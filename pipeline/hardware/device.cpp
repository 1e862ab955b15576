#include "pipeline/hardware/device.h"

#include <ATen/Context.h>
#include <fmt/format.h>

#include <cstdlib>
#include <sstream>

#include "models/kernels/fp8.h"
#include "pipeline/hardware/host.h"

namespace trainyard::hardware {

std::optional<Gpu> choose_gpu(const Text& device, int local_rank) {
  if (*device == "cpu") return std::nullopt;
  const GpuProbe probe = open_gpu(local_rank);
  if (probe.gpu) return probe.gpu;
  const bool present = probe.seen_by_cuda || nvidia_gpu_present();
  if (!present && *device == "auto") return std::nullopt;
  device.refuse(fmt::format(
      "{}: {}. To use the CPU, pass --device cpu",
      present ? "this machine has an NVIDIA GPU that cannot be used" : "no GPU is visible",
      probe.problem));
}

void make_gpu_deterministic() {
  setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
  at::Context& context = at::globalContext();
  context.setDeterministicAlgorithms(true, /*warn_only=*/false);
  context.setDeterministicFillUninitializedMemory(false);  // nothing reads it
  context.setSDPUseCuDNN(false);                           // its backward adds with atomics
}

std::vector<std::string> precisions_of(int capability) {
  if (capability >= kernels::kFirstWithFp8) return {"bf16", "fp8", "fp16", "fp32"};
  if (capability >= kFirstWithBf16) return {"bf16", "fp16", "fp32"};
  if (capability >= kFirstWithFastFp16) return {"fp16", "fp32"};
  return {"fp32"};
}

std::string visible_name(const Gpu& gpu) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  std::istringstream names(visible == nullptr ? "" : visible);
  std::string name;
  for (int index = 0; index <= gpu.index; ++index) std::getline(names, name, ',');
  return names ? name : std::to_string(gpu.index);
}

int thread_count(const Config& config) {
  return static_cast<int>((*config.run.threads).value_or(default_threads()));
}

}  // namespace trainyard::hardware
