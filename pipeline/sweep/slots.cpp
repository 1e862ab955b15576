#include "pipeline/sweep/slots.h"

#include <fmt/format.h>

#include <algorithm>

#include "pipeline/distributed/machine.h"
#include "pipeline/hardware/host.h"
#include "pipeline/model_source/pretrained.h"
#include "pipeline/train/memory_plan.h"

namespace trainyard::sweep {
namespace {

using hardware::kGiB;

constexpr double kProcessBytes = kGiB;  // besides the tensors

// A small trial spends much of its time starting, validating and saving, which others can use.
int automatic_count(const Resources& resources, const Demand& demand) {
  constexpr double kSmallTrial = 4 * kGiB;
  constexpr int kMostPerGpu = 6;
  const int by_cores = resources.cores / (demand.processes * demand.threads);
  if (resources.gpus.empty()) {
    return std::min(by_cores,
                    static_cast<int>(resources.host_bytes / (demand.bytes * demand.processes)));
  }
  const int places = std::max(1, static_cast<int>(resources.gpus.size()) / demand.processes);
  if (demand.bytes > kSmallTrial || demand.processes > 1) return places;
  const auto by_memory =
      static_cast<int>(static_cast<double>(resources.smallest.memory_bytes) / (2 * demand.bytes));
  return places * std::clamp(std::min(by_memory, by_cores / (2 * places)), 1, kMostPerGpu);
}

}  // namespace

std::vector<std::string> Slot::flags(const Config& config) const {
  std::vector<std::string> flags;
  const std::int64_t processes = (*config.run.processes).value_or(1);
  flags.push_back(fmt::format("--set=run.processes={}", processes));
  if (!*config.run.threads) {
    flags.push_back(
        fmt::format("--set=run.threads={}", std::max<std::int64_t>(1, threads / processes)));
  }
  if (trials_per_gpu > 1 && !config.run.max_gpu_memory.has_value()) {
    flags.push_back(fmt::format("--set=run.max_gpu_memory={:.2f}%", 100.0 / trials_per_gpu));
  }
  return flags;
}

Resources Resources::of_this_machine(const Config& config) {
  Resources resources{.cores = hardware::default_threads(),
                      .host_bytes = hardware::host_memory_bytes()};
  if (*config.run.device == "cpu") return resources;
  for (const hardware::Gpu& gpu : hardware::visible_gpus()) {
    resources.gpus.push_back(hardware::visible_name(gpu));
    if (gpu.index == 0 || gpu.memory_bytes < resources.smallest.memory_bytes)
      resources.smallest = gpu;
  }
  return resources;
}

Demand demand_of(const Trials& trials, const std::vector<const Trial*>& chosen,
                 const Resources& resources) {
  Demand demand{.bytes = kProcessBytes};
  for (const Trial* trial : chosen) {
    const Config config = trials.config_of(*trial);
    const int processes = static_cast<int>((*config.run.processes).value_or(1));
    models::Placement placement;
    hardware::MemoryBudget budget = hardware::host_budget(processes);
    if (!resources.gpus.empty()) {
      placement = {at::kCUDA, *config.train.precision == "fp32" ? at::kFloat : at::kHalf,
                   ops::Backend::kFused};
      budget = {static_cast<double>(resources.smallest.memory_bytes) - kProcessBytes, kProcessBytes,
                "the GPU has"};
    }
    budget.host_bytes = hardware::host_budget(processes).tensor_bytes;
    demand.threads = std::max(demand.threads, static_cast<int>((*config.run.threads).value_or(1)));
    if (!resources.gpus.empty() && config.run.max_gpu_memory.has_value()) {
      demand.bytes =
          std::max(demand.bytes, (*config.run.max_gpu_memory)
                                     .out_of(static_cast<double>(resources.smallest.memory_bytes)));
    }
    try {
      const Json forecast =
          MemoryPlanner(config, spec_from_config(config), placement, processes, budget).forecast();
      demand.processes = std::max(demand.processes, processes);
      demand.bytes =
          std::max(demand.bytes, (forecast["peak_gib"].get<double>() * kGiB) + kProcessBytes);
    } catch (const std::invalid_argument& error) {
      trial->refuse(error);
    }
  }
  return demand;
}

std::vector<Slot> divide(const Resources& resources, const Demand& demand,
                         const WholeOrAuto& parallel, std::size_t trials) {
  const auto count = static_cast<int>(
      std::max<std::int64_t>(1, std::min((*parallel).value_or(automatic_count(resources, demand)),
                                         static_cast<std::int64_t>(trials))));
  std::vector<Slot> slots(count, {.threads = std::max(1, resources.cores / count)});
  if (resources.gpus.empty()) return slots;

  const int gpus_each = std::min(demand.processes, static_cast<int>(resources.gpus.size()));
  const int places = static_cast<int>(resources.gpus.size()) / gpus_each;
  for (int index = 0; index < count; ++index) {
    const int place = index % places;
    const auto first = resources.gpus.begin() + (static_cast<std::ptrdiff_t>(place) * gpus_each);
    slots[index].gpus = fmt::format("{}", fmt::join(first, first + gpus_each, ","));
    slots[index].trials_per_gpu = (count / places) + (place < count % places ? 1 : 0);
  }
  return slots;
}

}  // namespace trainyard::sweep
