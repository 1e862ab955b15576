#include "pipeline/train/stepper.h"

#include <ATen/ATen.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "pipeline/evaluate/scoring.h"
#include "pipeline/hardware/errors.h"

namespace trainyard {

using distributed::Activity;
using distributed::Scope;

Stepper::Stepper(models::LanguageModel& model, Optimizer& optimizer,
                 distributed::DistributedDataParallel& parallel, MemoryPlanner planner,
                 MemoryPlan plan)
    : model_(model),
      optimizer_(optimizer),
      parallel_(parallel),
      group_(parallel.group()),
      planner_(std::move(planner)),
      plan_(plan),
      micro_batch_(plan.micro_batch_size, model.spec().context, model.table().placement().device) {}

bool Stepper::set_up(bool use_graphs) {
  const Scope computing = group_.during(Activity::kComputing);
  const data::Batch masked(1, model_.spec().context);
  micro_batch_.fill(masked, 0, plan_.micro_batch_size);
  pass_();
  if (group_.any(ran_out_)) return false;

  // The libraries load kernels and connect on first use, which a graph cannot hold.
  parallel_.finish_reductions();
  update_();
  if (use_graphs) capture_graphs();
  ran_out_ = ran_out_ || !hardware::within_memory([&] { summed_loss(model_, masked); });
  optimizer_.reset_counters();
  return !group_.any(ran_out_);
}

void Stepper::capture_graphs() {
  std::vector<hardware::Work> works{update_, last_pass_};
  if (group_.size() > 1) works.push_back(pass_);  // else the last is like any other
  works = hardware::capture_graphs(works);
  update_ = works[0];
  last_pass_ = works[1];
  pass_ = works.back();
  uses_graphs_ = true;
}

void Stepper::submit(const data::Batch& own_rows, double learning_rate) {
  const Scope computing = group_.during(Activity::kComputing);
  const std::vector<double> counts = group_.sum(
      {static_cast<double>(own_rows.rows), static_cast<double>(own_rows.target_count())});
  optimizer_.begin_step({.learning_rate = static_cast<float>(learning_rate),
                         .targets = static_cast<float>(std::max(counts[1], 1.0))});
  while (!accumulate(own_rows)) {
    optimizer_.discard_gradients();
    plan_ = planner_.after(plan_, /*under_way=*/true);
    spdlog::warn("out of memory; going on with the same batch, {}", plan_.describe());
  }
  update_();

  Pending& pending = pending_.emplace_back();
  pending.result = {learning_rate, std::llround(counts[0]), std::llround(counts[1]), {}};
  const at::Tensor counters = optimizer_.state().counters;
  pending.state_on_host = counters.to(at::kCPU, at::kFloat, /*non_blocking=*/true, /*copy=*/true);
  if (counters.is_cuda()) {
    pending.copied.emplace(at::kCUDA).record(
        c10::impl::VirtualGuardImpl(at::kCUDA).getStream(counters.device()));
  }
}

bool Stepper::accumulate(const data::Batch& own_rows) {
  const std::int64_t size = plan_.micro_batch_size;
  ran_out_ = false;
  // A rank without rows runs a masked one, for the sake of the reductions.
  for (std::int64_t first = 0; first == 0 || first < own_rows.rows; first += size) {
    const Scope computing = group_.during(Activity::kComputing);
    const std::int64_t left = own_rows.rows - first;
    micro_batch_.fill(own_rows, first,
                      uses_graphs_ ? size : std::clamp<std::int64_t>(left, 1, size));
    (left <= size ? last_pass_ : pass_)();
  }
  return uses_graphs_ || !group_.any(ran_out_);  // graphs allocate nothing
}

void Stepper::run_pass(bool last) {
  models::Backward backward{.recompute_blocks = plan_.recompute};
  if (last && group_.size() > 1) {
    backward.ready = [this](std::size_t bucket) { parallel_.reduce_down_to(bucket); };
  }
  ran_out_ =
      ran_out_ || !hardware::within_memory([&] {
        optimizer_.add_losses(model_.accumulate_gradients(
            micro_batch_.inputs(), micro_batch_.targets(), optimizer_.gradient_scale(), backward));
      });
  if (last) parallel_.finish_reductions();
}

std::optional<StepResult> Stepper::finish_beyond(std::size_t in_flight) {
  // A CPU's steps are done when they are submitted.
  if (pending_.empty() || (pending_.front().copied && pending_.size() <= in_flight)) {
    return std::nullopt;
  }
  Pending oldest = std::move(pending_.front());
  pending_.pop_front();
  if (oldest.copied) {
    const Scope waiting = group_.during(Activity::kWaiting);
    oldest.copied->synchronize();
  }
  oldest.result.state = ops::from_tensor<ops::StepState>(oldest.state_on_host);
  return oldest.result;
}

}  // namespace trainyard
