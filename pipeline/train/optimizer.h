#pragma once

#include "models/ops/muon.h"
#include "pipeline/config/settings.h"
#include "pipeline/distributed/data_parallel.h"
#include "pipeline/train/offloading.h"
#include "pipeline/train/step_scalars.h"

namespace trainyard {

// AdamW, or Muon with it, over the parameters that this rank owns.
class Optimizer {
 public:
  Optimizer(distributed::DataParallel& parallel, const StepScalars& scalars,
            const OptimizerSettings& settings);

  // Once the ranks have summed their gradients: clips, updates the weights on all ranks and clears
  // the gradients. It never waits for the device, so a CUDA graph can hold it, unless it offloads.
  void step();

  [[nodiscard]] const at::Tensor& first_moment() const { return tensors_.first_moment; }
  [[nodiscard]] const at::Tensor& second_moment() const { return tensors_.second_moment; }

 private:
  void adamw_step(const at::Tensor& squares) const;
  void muon_step() const;

  distributed::DataParallel& parallel_;
  const StepScalars& scalars_;
  ops::AdamWOptions options_;
  ops::AdamWTensors tensors_;
  bool uses_muon_;
  std::optional<OffloadedState> offloaded_;
};

}  // namespace trainyard
