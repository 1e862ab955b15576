#include "pipeline/distributed/machine.h"

#include <ATen/Parallel.h>
#include <spdlog/spdlog.h>
#include <torch/version.h>

#include "models/kernels/fp8.h"
#include "models/parameters/placement.h"
#include "pipeline/distributed/network.h"
#include "pipeline/hardware/host.h"
#include "pipeline/run/provenance.h"
#include "pipeline/version.h"

namespace trainyard::distributed {
namespace {

int count_equal(const std::vector<Json>& ranks, const char* field, const Json& value) {
  return static_cast<int>(
      std::ranges::count_if(ranks, [&](const Json& rank) { return rank[field] == value; }));
}

// 0 unless there are several hosts, each with the same number of neighbouring ranks.
int ranks_per_host(const std::vector<Json>& ranks) {
  const int each = count_equal(ranks, "host", ranks[0]["host"]);
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    const Json& host = ranks[rank]["host"];
    if (count_equal(ranks, "host", host) != each || host != ranks[rank - (rank % each)]["host"])
      return 0;
  }
  return each == std::ssize(ranks) ? 0 : each;
}

bool describes_absent_gpus(const RunSettings& run, int processes) {
  const double cap = run.max_gpu_memory.value_or({}).bytes;
  if (*run.device == "cpu" || !*run.processes || cap == 0) return false;
  const std::vector<hardware::Gpu> gpus = hardware::visible_gpus();
  const auto count = static_cast<int>(gpus.size());
  if (count == 0) return true;
  const int sharers = (processes + count - 1) / count;
  return cap * sharers > static_cast<double>(gpus[0].memory_bytes);
}

}  // namespace

int process_count(const Config& config, const Membership& member) {
  const std::optional<std::int64_t> asked = *config.run.processes;
  if (member.launcher.empty()) {
    if (asked) return static_cast<int>(*asked);
    return *config.run.device == "cpu"
               ? 1
               : std::max(1, static_cast<int>(hardware::visible_gpus().size()));
  }
  if (asked && *asked != member.size) {
    config.run.processes.refuse(
        fmt::format("is {}, but the launcher ({}) has started {}; set it to \"auto\"", *asked,
                    member.launcher, member.size));
  }
  return member.size;
}

Machine::Machine(const Config& config, Group& group, bool is_dry_run)
    : group_(group),
      processes_(process_count(config, group.member())),
      shards_weights_(*config.train.shard == "weights"),
      uses_graphs_(*config.train.cuda_graphs),
      is_elsewhere_(is_dry_run && group.size() == 1 &&
                    describes_absent_gpus(config.run, processes_)) {
  if (is_elsewhere_) {
    assume_gpus(config);
    return;
  }
  const Scope computing = group.during(Activity::kComputing);
  gpu_ = hardware::choose_gpu(config.run.device, group.member().local_rank);
  fused_ = gpu_ && *config.train.kernels != "reference";
  if (!gpu_ && *config.train.kernels == "fused") {
    config.train.kernels.refuse("the fused kernels need a GPU; use \"auto\"");
  }
  if (is_dry_run && !gpu_ && *config.run.device == "auto" &&
      (config.run.max_gpu_memory.has_value() || processes_ > 1)) {
    spdlog::info(
        "planning for this CPU; for GPUs elsewhere, give run.processes as a number and "
        "run.max_gpu_memory in GiB");
  }
  share_with_other_ranks(config);
  at::set_num_threads(threads_);
  if (gpu_ && *config.run.deterministic) hardware::make_gpu_deterministic();
}

// They have bf16 and fp8, but not Hopper's GEMMs, which would save a little memory.
void Machine::assume_gpus(const Config& config) {
  const double bytes = (*config.run.max_gpu_memory).bytes;
  gpu_ = {.name = fmt::format("a GPU of {:.1f} GiB on another machine", bytes / hardware::kGiB),
          .capability = kernels::kFirstWithFp8,
          .memory_bytes = std::llround(bytes),
          .kernel_capability = kernels::kFirstWithFp8};
  fused_ = *config.train.kernels != "reference";
  memory_ = hardware::absent_gpu_budget(bytes, processes_ > 1);
  spdlog::info(
      "planning for another machine, as this one lacks the GPUs of run.processes and "
      "run.max_gpu_memory");
}

void Machine::share_with_other_ranks(const Config& config) {
  const std::string host = host_name();
  const Json own{
      {"host", host}, {"cores", host + hardware::allowed_cpus()}, {"gpu", gpu_ ? gpu_->uuid : ""}};
  const std::vector<Json> ranks = group_.gather(own);
  const int without_gpu = count_equal(ranks, "gpu", "");
  if (without_gpu > 0 && without_gpu < group_.size()) {
    config.run.device.refuse(
        fmt::format("{} of the {} processes have no GPU; give each one, or pass --device cpu",
                    without_gpu, group_.size()));
  }
  const int absent = processes_ - group_.size();  // in a dry run; they would be on this host
  const int on_host = count_equal(ranks, "host", host) + absent;
  threads_ =
      static_cast<int>((*config.run.threads)
                           .value_or(hardware::default_threads(
                               count_equal(ranks, "cores", own["cores"]) + absent, on_host)));

  if (gpu_) {
    processes_on_gpu_ = count_equal(ranks, "gpu", own["gpu"]) +
                        (absent / static_cast<int>(hardware::visible_gpus().size()));
    const bool shared = group_.any(processes_on_gpu_ > 1);
    if (shared) spdlog::warn("some processes share a GPU, which is slower than one for each GPU");
    // All ranks must choose the same precision.
    gpu_->capability = static_cast<int>(group_.min(gpu_->capability));
    gpu_->kernel_capability = static_cast<int>(group_.min(gpu_->kernel_capability));
    gpu_->has_hopper_kernels = group_.all(gpu_->has_hopper_kernels);
    group_.use_gpus(shared);
    memory_ = hardware::claim_gpu_budget(config.run, *gpu_, processes_on_gpu_, processes_ > 1);
  } else {
    memory_ = hardware::host_budget(on_host);
  }
  memory_.tensor_bytes = group_.min(memory_.tensor_bytes);
  // As with a GPU's memory, a deterministic run's plan must not depend on what happens to be free.
  memory_.host_bytes = group_.min((*config.run.deterministic ? hardware::host_memory_bytes()
                                                             : hardware::available_host_bytes()) /
                                  on_host);
  memory_.ranks_per_host = ranks_per_host(ranks);
}

std::string Machine::device_name() const {
  return gpu_ ? gpu_->name : fmt::format("CPU, {} thread{}", threads_, threads_ == 1 ? "" : "s");
}

std::string Machine::obstacle_to(const std::string& precision) const {
  using kernels::kFirstWithFp8;
  if (precision == "bf16" && gpu_ && gpu_->capability < hardware::kFirstWithBf16) {
    return fmt::format("the {} has no bf16; use \"fp16\" or \"fp32\"", gpu_->name);
  }
  if (precision != "fp8") return "";
  if (!gpu_ || gpu_->capability < kFirstWithFp8) {
    return fmt::format("the {} has no fp8, which came with Ada and Hopper GPUs; use \"auto\"",
                       gpu_ ? gpu_->name : "CPU");
  }
  if (gpu_->kernel_capability < kFirstWithFp8) {
    return fmt::format("this build has no fp8 kernels for the {}; build again with CUDAARCHS={}",
                       gpu_->name, gpu_->capability);
  }
  return fused_ ? "" : "only the fused kernels have fp8; set train.kernels = \"auto\"";
}

std::string Machine::precision(const Text& setting, const std::string& earlier) const {
  const std::string obstacle = obstacle_to(*setting);
  if (!obstacle.empty() && earlier != *setting) setting.refuse(obstacle);
  if (*setting != "auto" && obstacle.empty()) return *setting;
  const int capability = gpu_ ? gpu_->capability : 0;
  if (earlier == "fp32" || capability < hardware::kFirstWithFastFp16) return "fp32";
  return earlier == "fp16" || capability < hardware::kFirstWithBf16 ? "fp16" : "bf16";
}

models::Placement Machine::placement(const std::string& precision) const {
  models::Placement placement;
  if (gpu_) placement.device = at::Device(at::kCUDA, static_cast<at::DeviceIndex>(gpu_->index));
  if (fused_) placement.backend = ops::Backend::kFused;
  if (precision != "fp32") placement.precision = precision == "fp16" ? at::kHalf : at::kBFloat16;
  placement.fp8 = precision == "fp8";
  placement.uses_graphs = fused_ && uses_graphs_;
  placement.has_hopper_kernels = fused_ && gpu_ && gpu_->has_hopper_kernels;
  placement.has_bf16_gemm = fused_ && gpu_ && gpu_->capability >= hardware::kFirstWithBf16;
  return placement;
}

Json Machine::describe() const {
  Json hardware{{"cpu", hardware::cpu_name()}};
  Json versions{{"trainyard", kVersion}, {"libtorch", TORCH_VERSION}};
  if (gpu_) {
    hardware.update({{"gpu", gpu_->name}, {"gpu_bytes", gpu_->memory_bytes}});
    versions["cuda"] = hardware::cuda_version();
  }
  return {{"versions", versions},
          {"hardware", hardware},
          {"placement",
           {{"device", gpu_ ? "cuda" : "cpu"},
            {"processes", processes_},
            {"threads", threads_},
            {"kernels", fused_ ? "fused" : "reference"}}}};
}

}  // namespace trainyard::distributed
