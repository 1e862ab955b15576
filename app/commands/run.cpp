#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/stages/evaluate.h"
#include "pipeline/stages/plan.h"
#include "pipeline/stages/train.h"

namespace trainyard::app {

Outcome run_command(const Arguments& arguments) {
  const Config config(config_sources(arguments));
  const hardware::Machine machine(config);
  Experiment experiment(config, arguments.restart);
  static_cast<void>(
      machine.precision(config.evaluate.precision));  // refused now, not after training
  if (arguments.dry_run) {
    return plan_outcome(
        describe_plan(experiment, {Stage::kPrepare, Stage::kTrain, Stage::kEvaluate}, &machine));
  }
  Summary summary = train(experiment, machine);
  if (summary.status == Status::kFinished) summary = evaluate_run(experiment, machine);
  return summary_outcome(summary, experiment.folder().path());
}

}  // namespace trainyard::app
