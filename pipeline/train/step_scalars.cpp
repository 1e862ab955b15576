#include "pipeline/train/step_scalars.h"

#include <ATen/ATen.h>

#include <cstddef>

namespace trainyard {

using ops::field_at;
using ops::StepInputs;
using ops::StepState;

StepScalars::StepScalars(at::Device device, bool scales_loss)
    : scales_loss_(scales_loss),
      inputs_(ops::to_tensor(StepInputs{}).to(device)),
      state_(ops::to_tensor(StepState{}).to(device)) {
  reset();
}

void StepScalars::reset() {
  state_.copy_(
      ops::to_tensor(StepState{.loss_scale = scales_loss_ ? kernels::kFirstLossScale : 1.0F}));
}

void StepScalars::adopt_loaded_state() {
  auto state = ops::from_tensor<StepState>(state_);
  if (!scales_loss_) {
    state.loss_scale = 1;
    state.steps_at_scale = 0;  // which is how a later fp16 run tells that nothing was scaled
  } else if (state.loss_scale == 1 && state.steps_at_scale == 0) {
    state.loss_scale = kernels::kFirstLossScale;
  }
  state_.copy_(ops::to_tensor(state));
}

void StepScalars::begin_step(StepInputs inputs) {
  const at::Tensor on_host = ops::to_tensor(inputs);
  inputs_.copy_(inputs_.is_cuda() ? on_host.pin_memory() : on_host, /*non_blocking=*/true);
}

at::Tensor StepScalars::gradient_scale() const {
  return field_at(state_, offsetof(StepState, loss_scale)) /
         field_at(inputs_, offsetof(StepInputs, targets));
}

at::Tensor StepScalars::learning_rate() const {
  return field_at(inputs_, offsetof(StepInputs, learning_rate));
}

at::Tensor StepScalars::loss_sum() const { return field_at(state_, offsetof(StepState, loss_sum)); }

at::Tensor StepScalars::skipped() const { return field_at(state_, offsetof(StepState, skipped)); }

}  // namespace trainyard
