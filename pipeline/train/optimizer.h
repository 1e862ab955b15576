#pragma once

#include <filesystem>

#include "models/ops/adamw.h"
#include "pipeline/config/settings.h"
#include "pipeline/distributed/data_parallel.h"

namespace trainyard {

// All that a step changes: three flat fp32 buffers, an ops::StepState, and what fp8 scales by.
struct TrainingState {
  at::Tensor weights;
  at::Tensor first_moment;
  at::Tensor second_moment;
  at::Tensor counters;
  at::Tensor fp8_peaks;  // undefined in other precisions
};

// AdamW, or Muon with it, over the owned part of a parameter table. Its numbers stay on the device,
// so that all of a step after begin_step() can be part of a CUDA graph.
class Optimizer {
 public:
  Optimizer(models::ParameterTable& table, distributed::DistributedDataParallel& parallel,
            const OptimizerSettings& settings);

  // Without waiting for the device.
  void begin_step(ops::StepInputs inputs);
  // What each micro-batch's summed loss is multiplied by: the loss scale over the step's targets.
  [[nodiscard]] at::Tensor gradient_scale() const;
  void add_losses(const at::Tensor& token_losses);
  // So that the step's micro-batches can run again.
  void discard_gradients();
  // fp8 scales each matrix by what earlier steps saw, so the first step needs a rehearsal.
  [[nodiscard]] bool needs_rehearsal() const { return needs_rehearsal_; }
  void end_rehearsal();
  // Once the ranks have summed their gradients.
  void update();
  // As before the first step.
  void reset_counters();

  // This rank's part, in place. The counters hold the outcome of the latest update.
  [[nodiscard]] TrainingState state() const;
  void load(const std::filesystem::path& folder);

 private:
  void update_fp8_scales();

  models::ParameterTable& table_;
  distributed::DistributedDataParallel& parallel_;
  ops::AdamWOptions options_;
  ops::AdamWTensors tensors_;
  std::vector<ops::MatrixSeries> for_muon_;
  bool needs_rehearsal_ = false;
};

// By parameter name, shaped as the weights are stored, without padding. `state` is whole.
void write_optimizer_state(const std::filesystem::path& folder, const models::ParameterTable& table,
                           const TrainingState& state);

}  // namespace trainyard
