#include "pipeline/stages/evaluate.h"

#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/stages/plan.h"

namespace trainyard::app {
namespace {

Outcome evaluate_other_model(const Arguments& arguments, const std::string& model,
                             const Config& config, const hardware::Machine& machine) {
  warn_of_unused_overrides(
      config, {"run.dir", "run.device", "run.processes", "run.threads", "run.max_gpu_memory",
               "run.deterministic", "run.timeout", "run.restarts", "data.", "evaluate.",
               "model.pretrained", "model.context", "train.kernels"});
  const std::filesystem::path here = std::filesystem::current_path();
  ModelEvaluation evaluation(
      config, resolve_model(here, model),
      arguments.out ? std::optional(resolve_path(here, *arguments.out)) : std::nullopt);
  if (arguments.dry_run) return plan_outcome(evaluation.describe_plan());
  return summary_outcome(evaluation.run(machine), evaluation.out());
}

}  // namespace

Outcome evaluate_command(const Arguments& arguments) {
  const Config config(config_sources(arguments));
  return run_as_job(arguments, config, [&](const hardware::Machine& machine) {
    if (arguments.model) return evaluate_other_model(arguments, *arguments.model, config, machine);

    Experiment experiment(config, /*restart=*/false);
    require_trained(experiment);
    if (arguments.dry_run)
      return plan_outcome(describe_plan(experiment, {Stage::kEvaluate}, &machine));
    return summary_outcome(evaluate_run(experiment, machine), experiment.folder().path());
  });
}

}  // namespace trainyard::app
