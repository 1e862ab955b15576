#include "pipeline/stages/train.h"

#include "app/commands.h"
#include "app/experiment_command.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "app/shared_flags.h"
#include "pipeline/stages/plan.h"

namespace trainyard::app {
namespace {

Outcome execute_train(const TrainingFlags& flags, const CommonFlags& common) {
  const Config config(config_sources(flags.config, flags.restart));
  return run_as_job(common, config, [&](const distributed::Machine& machine) {
    return lead_experiment(
        {.stages = {Stage::kPrepare, Stage::kTrain},
         .restart = flags.restart,
         .work = [&](Experiment& experiment) { return train(experiment, machine); }},
        common, config, machine);
  });
}

}  // namespace

Command train_command() {
  return make_command("train", "Train, or resume from the newest checkpoint",
                      "experiment.toml --steps 5000", execute_train);
}

}  // namespace trainyard::app
