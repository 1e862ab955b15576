#include "pipeline/checkup/burn_in.h"

#include <ATen/ATen.h>

#include <cmath>

namespace trainyard::checkup {
namespace {

// The loss has no atomics behind it. The gradient has, and fp16 skips it while finding its scale.
bool repeats(const ops::StepState& first, const ops::StepState& now) {
  constexpr double kReordering = 0.01;
  return now.loss == first.loss &&
         (first.skipped != 0 || now.skipped != 0 ||
          std::abs(now.gradient_norm - first.gradient_norm) <= kReordering * first.gradient_norm);
}

}  // namespace

BurnIn::BurnIn(Learner& learner, const data::Batch& batch) : learner_(learner), batch_(batch) {
  // Sums of 256 products of -1, 0 and 1 are exact even in bf16.
  const models::Placement& placement = learner.model.placement();
  const at::Tensor factor =
      at::randint(-1, 2, {placement.device.is_cuda() ? 2048 : 256, 256}, at::kFloat);
  expected_ = factor.mm(factor.t()).to(placement.device, placement.precision);
  factor_ = factor.to(placement.device, placement.precision);
}

void BurnIn::take_step() {
  learner_.stepper.submit(batch_, /*learning_rate=*/0);
  if (!factor_.mm(factor_.t()).equal(expected_)) ++wrong_gemms_;
  const ops::StepState state = learner_.stepper.finish_beyond(0).value().state;
  const bool may_skip = learner_.model.placement().precision == at::kHalf;
  if (!first_) first_ = state;
  if (!repeats(*first_, state) || (state.skipped != 0 && !may_skip)) ++wrong_steps_;
  ++steps_;
}

}  // namespace trainyard::checkup
