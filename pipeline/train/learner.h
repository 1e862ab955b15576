#pragma once

#include <memory>

#include "models/formats/model_config.h"
#include "pipeline/checkpoint/training_state.h"
#include "pipeline/train/stepper.h"

namespace trainyard {

// One rank's model with its optimizer and step, on the device. Its weights are zero until they are
// initialized or loaded.
struct Learner {
  Learner(const Config& config, const models::ModelSpec& spec, const models::Placement& placement,
          distributed::Group& group, const MemoryPlanner& planner, const MemoryPlan& plan);

  // This rank's part, in place. The counters hold the outcome of the latest step.
  [[nodiscard]] TrainingState state() const;
  void load(const models::ModelFiles& checkpoint);

  // The validation.* metrics, of about so many targets. All ranks call it.
  [[nodiscard]] Json validate(
      const data::Dataset& rows,
      std::int64_t about_tokens = std::numeric_limits<std::int64_t>::max()) const;
  // How many tokens that scores at once.
  [[nodiscard]] std::int64_t scoring_tokens() const;

  models::LanguageModel model;
  std::unique_ptr<distributed::DataParallel> parallel;
  StepScalars scalars;
  DelayedScaling fp8;
  Optimizer optimizer;
  std::unique_ptr<Objective> objective;
  Stepper stepper;
};

// All ranks call these two together. Null if the plan proves not to fit on one of them.
std::unique_ptr<Learner> try_learner(const Config& config, const models::ModelSpec& spec,
                                     const models::Placement& placement, distributed::Group& group,
                                     const MemoryPlanner& planner, const MemoryPlan& plan);
// With the fastest plan that fits.
std::unique_ptr<Learner> fit_learner(const Config& config, const models::ModelSpec& spec,
                                     const models::Placement& placement,
                                     const hardware::MemoryBudget& budget,
                                     distributed::Group& group, const data::RowSurvey& rows = {});

// Of the tensors on a GPU, or else of the process.
double peak_bytes(const at::Device& device);

}  // namespace trainyard
