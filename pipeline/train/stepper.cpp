#include "pipeline/train/stepper.h"

#include <ATen/ATen.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <ranges>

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
      objective_(parts.objective),
      group_(parallel_.group()),
      planner_(std::move(planner)),
      plan_(plan),
      micro_batch_(padded(capacity()), model_.placement().device) {}

models::BatchShape Stepper::padded(const data::Footprint& room) const {
  return models::BatchShape::padded(room, planner_.workload().is_ragged());
}

bool Stepper::set_up(bool use_graphs) {
  const Scope computing = group_.during(Activity::kComputing);
  const Workload& workload = planner_.workload();
  use_graphs =
      use_graphs && group_.all(!workload.is_ragged() || model_.can_capture_ragged_batches());
  footprints_ =
      use_graphs ? workload.graph_footprints(plan_.micro_batch_size) : std::vector{capacity()};
  // All weights are still 0, as timing needs. A choice by time may differ from run to run, and the
  // results' last bits with it. With several shapes, timing the large GEMMs would cost seconds.
  constexpr double kSmallGemm = 2e10;
  kernels::GemmAutotuner& autotuner = model_.store().autotuner();
  if (!at::globalContext().deterministicAlgorithms())
    autotuner.measures_up_to = workload.is_ragged() ? kSmallGemm : INFINITY;
  for (const data::Footprint& room : footprints_ | std::views::reverse) {
    fill({}, {}, padded(room));
    run_pass(/*is_last=*/false);
  }
  autotuner.measures_up_to = 0;
  if (group_.any(ran_out_)) return false;

  // The libraries load kernels and connect on first use, which a graph cannot hold.
  parallel_.begin_training(/*is_last=*/true);
  parallel_.end_pass();
  update_();
  if (use_graphs) capture_graphs();
  const std::int64_t context = model_.spec().context;
  const std::int64_t segments = workload.holds_pairs() ? 2 : 1;
  const std::vector<data::Token> zeros(segments * context);
  const data::Row longest{zeros, zeros, std::vector(segments, context)};
  ran_out_ = ran_out_ || !hardware::within_memory([&] { summed_loss(model_, {longest}); });
  model_.join();
  scalars_.reset();
  fp8_.reset();
  return !group_.any(ran_out_);
}

void Stepper::capture_graphs() {
  std::vector<std::pair<std::size_t, bool>> kinds;
  // The largest first, whose memory the others can use.
  for (std::size_t index = footprints_.size(); index-- > 0;) {
    if (parallel_.last_pass_differs()) kinds.emplace_back(index, true);
    kinds.emplace_back(index, false);
  }
  std::vector<hardware::Work> works;
  works.reserve(kinds.size() + 1);
  for (const auto& kind : kinds) {
    works.emplace_back([this, kind] {
      micro_batch_.reshape(padded(footprints_[kind.first]));
      run_pass(kind.second);
    });
  }
  // With offloading the update waits for copies, and not for launches.
  if (!plan_.offload) works.push_back(update_);
  works = hardware::capture_graphs(works);
  if (!plan_.offload) update_ = works.back();
  for (std::size_t index = 0; index < kinds.size(); ++index) graphs_[kinds[index]] = works[index];
}

void Stepper::drop_graphs() {
  graphs_.clear();
  update_ = [this] { update(); };
}

void Stepper::submit(const data::Batch& own_rows, double learning_rate) {
  const Scope computing = group_.during(Activity::kComputing);
  const data::Footprint own = data::footprint_of(own_rows);
  const std::vector<double> counts =
      group_.sum({static_cast<double>(own.rows), static_cast<double>(own.targets),
                  static_cast<double>(objective_.terms_in(own))});
  const double terms = std::max(counts[2], 1.0);
  scalars_.begin_step(
      {.learning_rate = static_cast<float>(learning_rate), .targets = static_cast<float>(terms)});
  if (fp8_.needs_calibration()) {
    accumulate_within_memory(own_rows);
    discard_gradients();
    fp8_.end_calibration();
  }
  accumulate_within_memory(own_rows);
  update_();

  Pending& pending = pending_.emplace_back();
  pending.result = {learning_rate, std::llround(counts[0]), std::llround(counts[1]), {}};
  pending.terms = terms;
  if (const at::Tensor sums = objective_.sums(); sums.defined())
    pending.sums_on_host = sums.to(at::kCPU, at::kDouble, /*non_blocking=*/true, /*copy=*/true);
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
  ran_out_ = false;
  if (const at::Tensor sums = objective_.sums(); sums.defined()) sums.zero_();
  std::vector<data::Bin> bins = data::pack(data::footprints_of(own_rows), capacity());
  // If each pass needs all ranks, those with fewer add empty ones.
  if (parallel_.communicates(/*is_last=*/false))
    bins.resize(std::llround(group_.max({static_cast<double>(bins.size())})[0]));
  for (const data::Bin& bin : bins) {
    const Scope computing = group_.during(Activity::kComputing);
    const bool is_last = &bin == &bins.back() && parallel_.last_pass_differs();
    if (uses_graphs()) {
      replay(own_rows, bin, is_last);
    } else {
      fill(own_rows, bin.rows, models::BatchShape::exact(bin.footprint, capacity().longest));
      run_pass(is_last);
    }
  }
  return uses_graphs() || !group_.any(ran_out_);  // graphs allocate nothing
}

void Stepper::replay(const data::Batch& own_rows, const data::Bin& bin, bool is_last) {
  const auto holds_bin = [&](const data::Footprint& room) { return room.holds(bin.footprint); };
  std::size_t index = std::ranges::find_if(footprints_, holds_bin) - footprints_.begin();
  // NCCL calls must come from graphs that were captured together.
  if (parallel_.communicates(is_last) && footprints_.size() > 1)
    index = std::llround(group_.max({static_cast<double>(index)})[0]);
  fill(own_rows, bin.rows, padded(footprints_.at(index)));
  graphs_.at({index, is_last})();
}

void Stepper::fill(const data::Batch& batch, const std::vector<std::size_t>& rows,
                   const models::BatchShape& shape) {
  micro_batch_.fill(batch, rows, shape);
  objective_.take_rows(batch, rows);
}

void Stepper::run_pass(bool is_last) {
  parallel_.begin_training(is_last);
  ran_out_ = ran_out_ || !hardware::within_memory([&] {
               scalars_.loss_sum().add_(objective_.accumulate(
                   model_, micro_batch_, scalars_.gradient_scale(), plan_.backward));
             });
  parallel_.end_pass();
}

// So that the step's micro-batches can run again.
void Stepper::discard_gradients() {
  model_.store().clear_gradient();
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
  if (const std::vector<std::string> names = objective_.metric_names(); !names.empty()) {
    const double* own = oldest.sums_on_host.const_data_ptr<double>();
    const std::vector<double> sums = group_.sum(std::vector(own, own + names.size()));
    for (std::size_t index = 0; index < names.size(); ++index)
      oldest.result.metrics[names[index]] = sums[index] / oldest.terms;
  }
  return oldest.result;
}

}  // namespace trainyard
