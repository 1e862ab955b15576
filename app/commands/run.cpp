#include <spdlog/spdlog.h>

#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/stages/evaluate.h"
#include "pipeline/stages/identity.h"
#include "pipeline/stages/plan.h"
#include "pipeline/stages/train.h"

namespace trainyard::app {

Outcome run_command(const Arguments& arguments) {
  const Config config(config_sources(arguments));
  return run_as_job(arguments, config, [&](const hardware::Machine& machine) {
    if (config.sweep.matrix.has_value())
      spdlog::warn("this is one run without the matrix; `trainyard sweep` runs that");
    Experiment experiment(config, arguments.restart, machine.group().member());
    // Refused now, not after training.
    static_cast<void>(machine.precision(config.evaluate.precision));
    evaluation_identity(config);
    if (arguments.dry_run) {
      return plan_outcome(
          describe_plan(experiment, {Stage::kPrepare, Stage::kTrain, Stage::kEvaluate}, &machine));
    }
    Summary summary = train(experiment, machine);
    if (summary.status == Status::kFinished) summary = evaluate_run(experiment, machine);
    return summary_outcome(summary, experiment.folder().path());
  });
}

}  // namespace trainyard::app
