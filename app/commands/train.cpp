#include "pipeline/stages/train.h"

#include "app/commands.h"
#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "app/shared_flags.h"
#include "pipeline/stages/plan.h"

namespace trainyard::app {
namespace {

Outcome execute_train(const TrainingFlags& flags, const CommonFlags& common) {
  const Config config(config_sources(flags.config, flags.restart));
  return run_as_job(common, config, [&](const distributed::Machine& machine) {
    Experiment experiment(config, flags.restart, machine.group().member());
    if (common.dry_run)
      return plan_outcome(describe_plan(experiment, {Stage::kPrepare, Stage::kTrain}, &machine));
    return summary_outcome(train(experiment, machine), experiment.folder().path());
  });
}

}  // namespace

Command train_command() {
  return make_command("train", "Train, or resume from the newest checkpoint",
                      "experiment.toml --steps 5000", execute_train);
}

}  // namespace trainyard::app
