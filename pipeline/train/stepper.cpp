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

Stepper::Stepper(const Parts& parts, MemoryPlanner planner, MemoryPlan plan)
    : model_(parts.model),
      parallel_(parts.parallel),
      scalars_(parts.scalars),
      fp8_(parts.fp8),
      optimizer_(parts.optimizer),
      group_(parallel_.group()),
      planner_(std::move(planner)),
      plan_(plan),
      micro_batch_(plan.micro_batch_size, model_.spec().context, model_.placement().device) {}

bool Stepper::set_up(bool use_graphs, bool rows_vary) {
  constexpr std::int64_t kMultiple = 16;
  const Scope computing = group_.during(Activity::kComputing);
  const std::int64_t context = model_.spec().context;
  const data::Batch masked(1, context);
  // All weights are still 0, as timing needs. A choice by time may differ from run to run, and the
  // results' last bits with it.
  kernels::GemmAutotuner& autotuner = model_.store().autotuner();
  autotuner.measures = !at::globalContext().deterministicAlgorithms();
  for (std::int64_t parts = 1; parts <= (rows_vary ? 8 : 1); parts *= 2) {
    const std::int64_t length =
        std::min(context, ((context - 1) / (parts * kMultiple) + 1) * kMultiple);
    if (!lengths_.insert(length).second) continue;
    micro_batch_.fill(masked, 0, plan_.micro_batch_size, length);
    run_pass(/*reduces=*/false);
  }
  autotuner.measures = false;
  if (group_.any(ran_out_)) return false;

  // The libraries load kernels and connect on first use, which a graph cannot hold.
  parallel_.finish_reductions();
  update_();
  if (use_graphs) capture_graphs();
  ran_out_ = ran_out_ || !hardware::within_memory([&] { summed_loss(model_, masked); });
  scalars_.reset();
  fp8_.reset();
  return !group_.any(ran_out_);
}

void Stepper::capture_graphs() {
  std::vector<std::pair<std::int64_t, bool>> kinds;
  std::vector<hardware::Work> works{update_};
  // The longest first, whose memory the others can use.
  for (auto length = lengths_.rbegin(); length != lengths_.rend(); ++length) {
    if (group_.size() > 1) kinds.emplace_back(*length, true);
    kinds.emplace_back(*length, false);
  }
  for (const auto& kind : kinds) {
    works.emplace_back([this, kind] {
      micro_batch_.reshape(plan_.micro_batch_size, kind.first);
      run_pass(kind.second);
    });
  }
  works = hardware::capture_graphs(works);
  update_ = works[0];
  for (std::size_t index = 0; index < kinds.size(); ++index)
    graphs_[kinds[index]] = works[index + 1];
}

void Stepper::drop_graphs() {
  graphs_.clear();
  update_ = [this] { update(); };
}

void Stepper::submit(const data::Batch& own_rows, double learning_rate) {
  const Scope computing = group_.during(Activity::kComputing);
  const std::vector<double> counts = group_.sum(
      {static_cast<double>(own_rows.rows), static_cast<double>(own_rows.target_count())});
  scalars_.begin_step({.learning_rate = static_cast<float>(learning_rate),
                       .targets = static_cast<float>(std::max(counts[1], 1.0))});
  if (fp8_.needs_calibration()) {
    accumulate_within_memory(own_rows);
    discard_gradients();
    fp8_.end_calibration();
  }
  accumulate_within_memory(own_rows);
  update_();

  Pending& pending = pending_.emplace_back();
  pending.result = {learning_rate, std::llround(counts[0]), std::llround(counts[1]), {}};
  const at::Tensor& counters = scalars_.state();
  pending.state_on_host = counters.to(at::kCPU, at::kFloat, /*non_blocking=*/true, /*copy=*/true);
  if (counters.is_cuda()) {
    pending.copied.emplace(at::kCUDA).record(
        c10::impl::VirtualGuardImpl(at::kCUDA).getStream(counters.device()));
  }
}

void Stepper::accumulate_within_memory(const data::Batch& own_rows) {
  while (!accumulate(own_rows)) {
    discard_gradients();
    plan_ = planner_.after(plan_, /*under_way=*/true);
    spdlog::warn("out of memory; going on with the same batch, {}", plan_.describe());
  }
}

bool Stepper::accumulate(const data::Batch& own_rows) {
  const std::int64_t size = plan_.micro_batch_size;
  ran_out_ = false;
  // A rank without rows runs a masked one, for the sake of the reductions.
  for (std::int64_t first = 0; first == 0 || first < own_rows.rows; first += size) {
    const Scope computing = group_.during(Activity::kComputing);
    const std::int64_t left = own_rows.rows - first;
    const bool reduces = left <= size && group_.size() > 1;
    std::int64_t used = own_rows.used_length(first, size);
    // NCCL calls must come from graphs that were captured together.
    if (reduces && uses_graphs() && lengths_.size() > 1)
      used = std::llround(group_.max({static_cast<double>(used)})[0]);
    const std::int64_t length = lengths_.empty() ? used : *lengths_.lower_bound(used);
    if (uses_graphs()) {
      micro_batch_.fill(own_rows, first, size, length);
      graphs_.at({length, reduces})();
    } else {
      micro_batch_.fill(own_rows, first, std::clamp<std::int64_t>(left, 1, size), length);
      run_pass(reduces);
    }
  }
  return uses_graphs() || !group_.any(ran_out_);  // graphs allocate nothing
}

void Stepper::run_pass(bool reduces) {
  models::Backward backward{.recompute_blocks = plan_.recompute};
  if (reduces) {
    backward.ready = [this](std::size_t bucket) { parallel_.reduce_down_to(bucket); };
  }
  ran_out_ = ran_out_ || !hardware::within_memory([&] {
               scalars_.loss_sum().add_(
                   model_
                       .accumulate_gradients(micro_batch_.inputs(), micro_batch_.targets(),
                                             scalars_.gradient_scale(), backward)
                       .sum());
             });
  if (reduces) parallel_.finish_reductions();
}

// So that the step's micro-batches can run again.
void Stepper::discard_gradients() {
  model_.store().gradient().zero_();
  scalars_.loss_sum().zero_();
}

void Stepper::update() {
  optimizer_.step();
  fp8_.end_step(scalars_.skipped());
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
