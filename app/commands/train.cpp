#include "pipeline/stages/train.h"

#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/stages/plan.h"

namespace trainyard::app {

Outcome train_command(const Arguments& arguments) {
  const Config config(config_sources(arguments));
  const hardware::Machine machine(config);
  Experiment experiment(config, arguments.restart);
  if (arguments.dry_run)
    return plan_outcome(describe_plan(experiment, {Stage::kPrepare, Stage::kTrain}, &machine));
  return summary_outcome(train(experiment, machine), experiment.folder().path());
}

}  // namespace trainyard::app
