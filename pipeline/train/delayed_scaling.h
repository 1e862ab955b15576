#pragma once

#include "pipeline/distributed/data_parallel.h"

namespace trainyard {

// fp8's delayed scaling: each matrix is scaled by the amax that earlier steps saw, so the first
// step needs a calibration pass. In other precisions this does nothing.
class DelayedScaling {
 public:
  explicit DelayedScaling(distributed::DataParallel& parallel);

  // As before the first step.
  void reset();
  // After amax() has been loaded. A checkpoint from another precision has left it zero.
  void adopt_loaded_state();

  [[nodiscard]] bool needs_calibration() const { return needs_calibration_; }
  void end_calibration();
  // `skipped` is a scalar on the device.
  void end_step(const at::Tensor& skipped);

  // Undefined outside fp8.
  [[nodiscard]] at::Tensor amax() const { return scales_ ? scales_->amax() : at::Tensor(); }

 private:
  distributed::DataParallel& parallel_;
  const std::optional<ops::Fp8Scales>& scales_;
  bool needs_calibration_;
};

}  // namespace trainyard
