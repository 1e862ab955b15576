#include "pipeline/train/memory_plan.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "models/kernels/fp8.h"
#include "models/layers/freezing.h"

namespace trainyard {
namespace {

using hardware::kGiB;

std::vector<bool> choices(const Text& setting) {
  if (*setting == "auto") return {false, true};
  return {*setting != "none"};
}

// From the fastest to the smallest.
std::vector<models::Backward> ways_to_recompute(const Text& setting, std::int64_t layers,
                                                bool can_keep_attention) {
  if (*setting == "none") return {{}};
  std::vector<models::Backward> ways;
  for (std::int64_t blocks = *setting == "auto" ? 0 : layers; blocks <= layers; ++blocks)
    ways.push_back({blocks, can_keep_attention && blocks > 0});
  if (can_keep_attention) ways.push_back({layers, false});
  return ways;
}

// Each has only its shards set.
std::vector<MemoryPlan> ways_to_shard(const Text& setting, int processes, int ranks_per_host) {
  const auto allows = [&](const char* way) { return *setting == way || *setting == "auto"; };
  if (processes == 1) return {{}};
  std::vector<MemoryPlan> ways;
  if (allows("none")) ways.emplace_back();
  if (allows("optimizer")) ways.push_back({.shards = processes});
  for (const int shards : {ranks_per_host, processes}) {
    if (allows("weights") && shards > 1) ways.push_back({.shards = shards, .shards_weights = true});
  }
  return ways;
}

std::vector<MemoryPlan> allowed_plans(const TrainSettings& train, const Workload& work,
                                      const std::vector<models::Backward>& backwards,
                                      const std::vector<MemoryPlan>& shardings, bool on_gpu) {
  // More is no faster on a GPU, and pushes a CPU's activations out of its caches.
  const std::int64_t useful_tokens = on_gpu ? 65536 : 2048;
  const bool gains_nothing = !on_gpu && *train.offload == "auto";
  std::vector<MemoryPlan> plans;
  for (const std::int64_t size : work.micro_batch_sizes(useful_tokens)) {
    for (const models::Backward& backward : backwards) {
      for (const MemoryPlan& way : shardings) {
        for (const bool offload : gains_nothing ? std::vector{false} : choices(train.offload))
          plans.push_back({size, backward, way.shards, way.shards_weights, offload});
      }
    }
  }
  return plans;
}

void check_fits_fp8(const Text& precision, const models::ModelSpec& spec) {
  if (models::is_quantized(spec))
    precision.refuse(
        "fp8 would need more memory than NF4 saves; use \"bf16\", or a model that is not "
        "quantized");
  std::vector<std::int64_t> widths{spec.width, spec.ffn_width, spec.head_width()};
  for (const models::BlockSpec& block : spec.blocks) {
    if (block.attention.rope)
      widths.push_back(block.attention.rope->rotary_width(spec.head_width()));
  }
  for (const std::int64_t width : widths) {
    if (width % kernels::kFp8Multiple == 0) continue;
    precision.refuse(fmt::format(
        "fp8 needs widths, those of the heads too, that are multiples of {}, and this "
        "model has one of {}; change "
        "model.width, model.ffn_width, model.heads or model.head_width, or use \"bf16\"",
        kernels::kFp8Multiple, width));
  }
}

std::string ways_to_fit(const Config& config, bool on_gpu) {
  std::string ways = config.model.pretrained.has_value()
                         ? "choose a smaller model or model.context"
                         : "lower model.size, model.layers, model.width or model.context";
  if (*config.train.recompute == "none") ways += ", or set train.recompute = \"auto\"";
  if (*config.train.shard == "none" || *config.train.shard == "optimizer")
    ways += ", or set train.shard = \"auto\"";
  if (on_gpu && *config.train.offload == "none") ways += ", or set train.offload = \"auto\"";
  if (on_gpu && config.run.max_gpu_memory.has_value()) ways += ", or raise run.max_gpu_memory";
  if (on_gpu) ways += ", or use more GPUs, which divide the model among them";
  return ways;
}

}  // namespace

Json MemoryPlan::json() const {
  return {{"micro_batch_size", micro_batch_size},
          {"recompute", backward.recomputed_blocks > 0 ? "blocks" : "none"},
          {"recomputed_blocks", backward.recomputed_blocks},
          {"shard", shards_weights ? "weights"
                    : shards > 1   ? "optimizer"
                                   : "none"},
          {"shards", shards},
          {"offload", offload ? "optimizer" : "none"}};
}

std::string MemoryPlan::describe() const {
  std::string text =
      fmt::format("{} sequence{} at a time", micro_batch_size, micro_batch_size == 1 ? "" : "s");
  if (const std::int64_t blocks = backward.recomputed_blocks; blocks > 0)
    text += fmt::format(", with recomputation of {} block{}", blocks, blocks == 1 ? "" : "s");
  if (shards_weights) {
    text += fmt::format(", with the weights sharded over {} processes", shards);
  } else if (shards > 1) {
    text += ", with a sharded optimizer";
  }
  return offload ? text + ", with the optimizer offloaded" : text;
}

MemoryPlanner::MemoryPlanner(const Config& config, const models::ModelSpec& spec,
                             const models::Placement& placement, int processes,
                             hardware::MemoryBudget budget, const data::RowSurvey& rows)
    : estimate_(spec, placement, processes, *config.optimizer.name == "muon"),
      on_gpu_(placement.device.is_cuda()),
      tries_given_(on_gpu_ && (*config.train.micro_batch_size).has_value()),
      processes_(processes),
      ways_to_fit_(ways_to_fit(config, on_gpu_)),
      budget_(std::move(budget)),
      workload_({*config.train.batch_size, processes, spec.context, *config.train.micro_batch_size},
                rows),
      plans_(allowed_plans(
          config.train, workload_,
          ways_to_recompute(config.train.recompute, spec.layers, estimate_.can_keep_attention()),
          ways_to_shard(config.train.shard, processes, budget_.ranks_per_host), on_gpu_)) {
  rank_plans(config.train);
  if (placement.fp8) check_fits_fp8(config.train.precision, spec);
  if (config.model.pretrained.has_value()) to_suggest_for_ = {spec, placement};
}

void MemoryPlanner::rank_plans(const TrainSettings& train) {
  const auto lacks_host_memory = [&](const MemoryPlan& plan) {
    return host_bytes(plan) > budget_.host_bytes;
  };
  // The plan that shards the most comes last.
  if (lacks_host_memory(plans_.back())) {
    offloading_needs_ = fmt::format(
        "offloading needs {:.1f} GiB of host memory for each process, but each has {:.1f} GiB",
        host_bytes(plans_.back()) / kGiB, budget_.host_bytes / kGiB);
  }
  std::erase_if(plans_, lacks_host_memory);
  if (plans_.empty())
    train.offload.refuse(offloading_needs_ + "; give the job more, or use \"auto\"");

  const std::optional<std::int64_t> given = *train.micro_batch_size;
  const auto is_as_given = [&](const MemoryPlan& plan) {
    return given && plan.micro_batch_size == std::min(*given, workload_.rows()) &&
           (plan.backward.recomputed_blocks > 0) == (*train.recompute == "blocks");
  };
  // Sharded weights are the last resort, as they change the names of a checkpoint's files.
  std::ranges::stable_sort(plans_, {}, [&](const MemoryPlan& plan) {
    return std::tuple(plan.shards_weights, !is_as_given(plan), cost_of(plan));
  });
}

// In the time of one token. A GPU pads the last micro-batch, and each reads all gradients.
double MemoryPlanner::cost_of(const MemoryPlan& plan) const {
  // A byte's way to the host and back, in the time that a token spends on one parameter.
  constexpr double kPerOffloadedByte = 1400;
  const std::int64_t size = plan.micro_batch_size;
  const std::int64_t parts = (workload_.rows() + size - 1) / size;
  // Gathering is hidden only behind enough tokens, and across hosts it takes more.
  const bool spans_hosts = budget_.ranks_per_host > 0 && plan.shards > budget_.ranks_per_host;
  const std::int64_t per_part = !plan.shards_weights ? 512 : spans_hosts ? 8192 : 1024;
  const std::int64_t tokens = on_gpu_ ? parts * (workload_.capacity(size).tokens + per_part)
                                      : workload_.capacity(workload_.rows()).tokens + parts;
  // These estimates are rough, so recomputation must beat a smaller micro-batch by a margin.
  const double recomputing =
      plan.backward.recomputed_blocks == 0 ? 1 : 1.05 + estimate_.recomputed_work(plan.backward);
  return (static_cast<double>(tokens) * recomputing * (plan.shards > 1 ? 1.02 : 1) *
          (plan.offload ? 1.05 : 1)) +
         (plan.offload ? kPerOffloadedByte * estimate_.optimizer_bytes(plan.shard_of(0)) /
                             estimate_.parameters()
                       : 0);
}

MemoryPlan MemoryPlanner::first() const {
  // On a GPU a try costs little, and the user may know better than the estimate.
  constexpr double kDoubt = 1.1;
  if (tries_given_ && needed_bytes(plans_[0]) <= kDoubt * budget_.tensor_bytes) return plans_[0];
  for (const MemoryPlan& plan : plans_) {
    if (needed_bytes(plan) <= budget_.tensor_bytes) return plan;
  }
  throw std::invalid_argument(explain_need());
}

MemoryPlan MemoryPlanner::after(const MemoryPlan& failed, bool under_way) const {
  const double most = peak_bytes(failed) - (0.2 * pass_bytes(failed));
  std::optional<MemoryPlan> last_resort;
  for (const MemoryPlan& plan : plans_) {
    const bool is_possible = !under_way || (plan.shard_of(0) == failed.shard_of(0) &&
                                            plan.micro_batch_size <= failed.micro_batch_size);
    if (is_possible && peak_bytes(plan) <= most) return plan;
    if (is_possible && peak_bytes(plan) < peak_bytes(last_resort.value_or(failed))) {
      last_resort = plan;
    }
  }
  if (last_resort) return *last_resort;
  throw std::runtime_error(fmt::format(
      "out of {}memory even with {}; each process needs about {:.1f} GiB. See what else "
      "is using the memory, or choose a smaller model or context",
      on_gpu_ ? "GPU " : "", failed.describe(),
      (needed_bytes(failed) + budget_.other_bytes) / kGiB));
}

void MemoryPlanner::warn_about(const MemoryPlan& plan, const TrainSettings& train) const {
  const std::optional<std::int64_t> given = *train.micro_batch_size;
  if (given && plan.micro_batch_size < std::min(*given, *train.batch_size / processes_)) {
    spdlog::warn("train.micro_batch_size = {} does not fit; going on with the same batch, {}",
                 *given, plan.describe());
  }
  if (plan.offload && !on_gpu_) spdlog::warn("train.offload saves no memory without a GPU");
}

Json MemoryPlanner::forecast() const {
  constexpr double kUsuallyUnused = 0.3 * kGiB;  // of what the budget sets aside
  const MemoryPlan plan = first();
  Json fields = plan.json();
  fields.update({{"processes", processes_},
                 {"peak_gib", peak_bytes(plan) / kGiB},
                 {"host_gib", host_bytes(plan) / kGiB},
                 {"process_gib",
                  on_gpu_ ? Json((peak_bytes(plan) + budget_.other_bytes - kUsuallyUnused) / kGiB)
                          : Json()}});
  return fields;
}

// The program itself needs some too.
double MemoryPlanner::host_bytes(const MemoryPlan& plan) const {
  return plan.offload ? estimate_.optimizer_bytes(plan.shard_of(0)) + (on_gpu_ ? 2 * kGiB : 0) : 0;
}

double MemoryPlanner::pass_bytes(const MemoryPlan& plan) const {
  return estimate_.pass_bytes(workload_.capacity(plan.micro_batch_size).tokens, plan.backward,
                              plan.shard_of(0));
}

double MemoryPlanner::peak_bytes(const MemoryPlan& plan) const {
  return estimate_.state_bytes(plan.shard_of(0)) + pass_bytes(plan);
}

// Validation cannot use the memory of the step's graphs.
double MemoryPlanner::needed_bytes(const MemoryPlan& plan) const {
  constexpr double kWithGaps = 1.02;
  // NCCL has further buffers for the ranks of a host, and for those across hosts.
  const bool is_hybrid = on_gpu_ && plan.shards_weights && plan.shards < processes_;
  return (kWithGaps * peak_bytes(plan)) + estimate_.scoring_bytes() + (is_hybrid ? kGiB : 0);
}

MemoryPlan MemoryPlanner::smallest() const {
  return std::ranges::min(plans_, {}, [&](const MemoryPlan& plan) { return needed_bytes(plan); });
}

// Rounded up as it is printed, so that so much is enough.
double MemoryPlanner::least_gib() const {
  return std::ceil(10 * (needed_bytes(smallest()) + budget_.other_bytes) / kGiB) / 10;
}

std::string MemoryPlanner::suggest_adapters() const {
  if (!to_suggest_for_) return "";
  models::ModelSpec spec = to_suggest_for_->first;
  models::Placement placement = to_suggest_for_->second;
  placement.fp8 = false;
  const auto need = [&] {
    MemoryPlanner other = *this;
    other.estimate_ = MemoryEstimate(spec, placement, processes_, /*muon=*/false);
    return other.least_gib();
  };
  std::string advice;
  if (!spec.lora) {
    models::freeze_matrices(spec, spec.stored_type);
    spec.lora = {.rank = 16, .matrices = models::adapted_matrices(spec, {}), .also_trained = {}};
    advice = fmt::format(". With LoRA (lora.rank = 16) it needs {:.1f} GiB", need());
  }
  if (models::is_quantized(spec)) return advice;
  models::quantize_blocks(spec);
  return advice +
         fmt::format(". With LoRA and model.quantize = \"nf4\" it needs {:.1f} GiB", need());
}

std::string MemoryPlanner::explain_need() const {
  return fmt::format(
      "each process needs at least {:.1f} GiB, of which {:.1f} GiB are weights, gradients and "
      "optimizer state, but {} {:.1f} GiB; {}{}{}",
      least_gib(), estimate_.state_bytes(smallest().shard_of(0)) / kGiB, budget_.limit,
      (budget_.tensor_bytes + budget_.other_bytes) / kGiB, ways_to_fit_,
      offloading_needs_.empty() ? "" : ", or give the job more host memory: " + offloading_needs_,
      suggest_adapters());
}

}  // namespace trainyard
