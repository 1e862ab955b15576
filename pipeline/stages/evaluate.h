#pragma once

#include "pipeline/distributed/machine.h"
#include "pipeline/run/summary.h"
#include "pipeline/stages/experiment.h"

namespace trainyard {

// The summary of a run that has finished training; any other is refused.
Summary require_trained(const Experiment& experiment);

// Adds scores and a sample of text to a finished run's summary, unless they are up to date.
Summary evaluate_run(Experiment& experiment, const distributed::Machine& machine);

// Any model on a config's validation text and tasks, with the model's own tokenizer.
class ModelEvaluation {
 public:
  // `model` comes from resolve_model(). Without `out`, <run.dir>-eval/<model>.
  ModelEvaluation(const Config& config, const std::filesystem::path& model,
                  const std::optional<std::filesystem::path>& out);

  [[nodiscard]] const std::filesystem::path& out() const { return out_; }
  Json describe_plan(const distributed::Machine& machine);
  Summary run(const distributed::Machine& machine);

 private:
  [[nodiscard]] std::filesystem::path name_in_manifest() const;
  [[nodiscard]] std::int64_t validation_context(const models::ModelSpec& spec) const;

  const Config& config_;
  std::filesystem::path named_;
  std::filesystem::path out_;
  std::optional<Preparation> preparation_;  // none if there are only tasks
  Json identity_;
  HeldFolder model_;  // last, so that other faults show before a download
};

}  // namespace trainyard
