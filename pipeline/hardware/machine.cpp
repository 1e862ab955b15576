#include "pipeline/hardware/machine.h"

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <torch/version.h>

#include "models/parameter_table.h"
#include "pipeline/hardware/host.h"
#include "pipeline/version.h"

namespace trainyard::hardware {
namespace {

constexpr int kFirstWithBf16 = 80;
constexpr int kFirstWithFastFp16 = 70;

std::optional<Gpu> choose_gpu(const Text& device) {
  if (*device == "cpu") return std::nullopt;
  const GpuProbe probe = open_gpu();
  if (probe.gpu) return probe.gpu;
  const bool present = probe.seen_by_cuda || nvidia_gpu_present();
  if (!present && *device == "auto") return std::nullopt;
  device.refuse(fmt::format(
      "{}: {}. To use the CPU, pass --device cpu",
      present ? "this machine has an NVIDIA GPU that cannot be used" : "no GPU is visible",
      probe.problem));
}

}  // namespace

int thread_count(const Config& config) {
  return static_cast<int>((*config.run.threads).value_or(default_threads()));
}

Machine::Machine(const Config& config)
    : threads_(thread_count(config)),
      gpu_(choose_gpu(config.run.device)),
      fused_(gpu_ && *config.train.kernels != "reference") {
  if (!gpu_ && *config.train.kernels == "fused") {
    config.train.kernels.refuse("the fused kernels need a GPU; use \"auto\"");
  }
  at::set_num_threads(threads_);
}

std::string Machine::device_name() const {
  return gpu_ ? gpu_->name : fmt::format("CPU, {} thread{}", threads_, threads_ == 1 ? "" : "s");
}

std::string Machine::precision(const Text& setting, const std::string& earlier) const {
  const int capability = gpu_ ? gpu_->capability : 0;
  const bool unsupported = *setting == "bf16" && gpu_ && capability < kFirstWithBf16;
  if (unsupported && earlier != "bf16") {
    setting.refuse(fmt::format("the {} has no bf16; use \"fp16\" or \"fp32\"", gpu_->name));
  }
  if (*setting != "auto" && !unsupported) return *setting;
  if (earlier == "fp32" || capability < kFirstWithFastFp16) return "fp32";
  return earlier == "fp16" || capability < kFirstWithBf16 ? "fp16" : "bf16";
}

models::Placement Machine::placement(const std::string& precision) const {
  models::Placement placement;
  if (gpu_) placement.device = at::Device(at::kCUDA, 0);
  if (fused_) placement.backend = ops::Backend::kFused;
  if (precision != "fp32") placement.precision = precision == "bf16" ? at::kBFloat16 : at::kHalf;
  return placement;
}

Json Machine::describe() const {
  Json hardware{{"cpu", cpu_name()}};
  Json versions{{"trainyard", kVersion}, {"libtorch", TORCH_VERSION}};
  if (gpu_) {
    hardware.update({{"gpu", gpu_->name}, {"gpu_bytes", gpu_->memory_bytes}});
    versions["cuda"] = cuda_version();
  }
  return {{"versions", versions},
          {"hardware", hardware},
          {"placement",
           {{"device", gpu_ ? "cuda" : "cpu"},
            {"threads", threads_},
            {"kernels", fused_ ? "fused" : "reference"}}}};
}

std::string explain(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  std::string message = from_torch == nullptr ? error.what() : from_torch->what_without_backtrace();
  const bool on_gpu = dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr;
  const bool on_host =
      dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
      (from_torch != nullptr && message.find("can't allocate memory") != std::string::npos);
  if (!on_gpu && !on_host) return message;
  return fmt::format(
      "out of {}memory; lower train.micro_batch_size, which keeps the result, or choose a "
      "smaller model or context",
      on_gpu ? "GPU " : "");
}

}  // namespace trainyard::hardware
