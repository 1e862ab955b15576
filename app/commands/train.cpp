#include "pipeline/stages/train.h"

#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/stages/plan.h"

namespace trainyard::app {

Outcome train_command(const Arguments& arguments) {
  const Config config(config_sources(arguments));
  return run_as_job(arguments, config, [&](const hardware::Machine& machine) {
    Experiment experiment(config, arguments.restart, machine.group().member());
    if (arguments.dry_run)
      return plan_outcome(describe_plan(experiment, {Stage::kPrepare, Stage::kTrain}, &machine));
    return summary_outcome(train(experiment, machine), experiment.folder().path());
  });
}

}  // namespace trainyard::app
