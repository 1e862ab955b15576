#pragma once

#include "models/ops/adamw.h"

namespace trainyard {

// A step's scalars: the learning rate and the target count going in, and the loss, the loss scale
// and the outcome coming out. They stay on the device, so that a CUDA graph can hold the step.
class StepScalars {
 public:
  // With `scales_loss`, the loss scale adapts as that of torch.amp.GradScaler does.
  StepScalars(at::Device device, bool scales_loss);

  // As before the first step.
  void reset();
  // After state() has been loaded: the checkpoint may be from another precision.
  void adopt_loaded_state();

  // Without waiting for the device.
  void begin_step(ops::StepInputs inputs);
  // What each micro-batch's summed loss is multiplied by: the loss scale over the step's targets.
  [[nodiscard]] at::Tensor gradient_scale() const;

  [[nodiscard]] bool scales_loss() const { return scales_loss_; }
  // An ops::StepInputs and an ops::StepState.
  [[nodiscard]] const at::Tensor& inputs() const { return inputs_; }
  [[nodiscard]] const at::Tensor& state() const { return state_; }
  // Views of their fields.
  [[nodiscard]] at::Tensor learning_rate() const;
  [[nodiscard]] at::Tensor loss_sum() const;
  [[nodiscard]] at::Tensor skipped() const;

 private:
  bool scales_loss_;
  at::Tensor inputs_;
  at::Tensor state_;
};

}  // namespace trainyard
