#include "pipeline/train/delayed_scaling.h"

namespace trainyard {
namespace {

// All ranks keep the same scales, so that one checkpoint serves any number of them.
void update_together(const ops::Fp8Scales& scales, distributed::DataParallel& parallel) {
  parallel.maximum(scales.all());
  scales.update();
}

}  // namespace

DelayedScaling::DelayedScaling(distributed::DataParallel& parallel)
    : parallel_(parallel),
      scales_(parallel.store().fp8_scales()),
      needs_calibration_(scales_.has_value()) {}

void DelayedScaling::reset() {
  if (scales_) scales_->reset();
  needs_calibration_ = scales_.has_value();
}

void DelayedScaling::adopt_loaded_state() {
  if (!scales_) return;
  scales_->rescale();
  needs_calibration_ = !scales_->amax().any().item<bool>();
}

void DelayedScaling::end_calibration() {
  if (scales_) update_together(*scales_, parallel_);
  needs_calibration_ = false;
}

void DelayedScaling::end_step(const at::Tensor& skipped) {
  if (!scales_) return;
  scales_->forget_if(skipped);
  update_together(*scales_, parallel_);
}

}  // namespace trainyard
