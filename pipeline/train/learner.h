#pragma once

#include "pipeline/config/config.h"
#include "pipeline/train/stepper.h"

namespace trainyard {

// A model with its optimizer and step, on the device. Its weights are zero until they are
// initialized or loaded.
struct Learner {
  Learner(const Config& config, const models::ModelSpec& spec, const models::Placement& placement);

  models::LanguageModel model;
  Optimizer optimizer;
  std::int64_t micro_batch_size;
  bool uses_graphs;
  Stepper stepper;
};

}  // namespace trainyard
