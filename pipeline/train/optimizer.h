#pragma once

#include <filesystem>

#include "models/ops/adamw.h"
#include "models/parameter_table.h"
#include "pipeline/config/settings.h"

namespace trainyard {

// AdamW over a parameter table's flat buffers. Its numbers stay on the device, so that all of a
// step after begin_step() can be part of a CUDA graph.
class Optimizer {
 public:
  Optimizer(models::ParameterTable& table, const OptimizerSettings& settings);

  // Without waiting for the device.
  void begin_step(ops::StepInputs inputs);
  // What each micro-batch's summed loss is multiplied by: the loss scale over the step's targets.
  [[nodiscard]] at::Tensor gradient_scale() const;
  void add_losses(const at::Tensor& token_losses);
  void update();

  // An ops::StepState, with the outcome of the latest update.
  [[nodiscard]] const at::Tensor& state() const { return tensors_.state; }

  // By parameter name, shaped as the weights are stored, without padding.
  void save(const std::filesystem::path& folder) const;
  void load(const std::filesystem::path& folder);

 private:
  models::ParameterTable& table_;
  ops::AdamWOptions options_;
  ops::AdamWTensors tensors_;
};

}  // namespace trainyard
