#include <spdlog/spdlog.h>

#include "app/commands.h"
#include "app/experiment_command.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "app/shared_flags.h"
#include "pipeline/stages/evaluate.h"
#include "pipeline/stages/identity.h"
#include "pipeline/stages/plan.h"
#include "pipeline/stages/train.h"

namespace trainyard::app {
namespace {

Outcome execute_run(const TrainingFlags& flags, const CommonFlags& common) {
  const Config config(config_sources(flags.config, flags.restart));
  return run_as_job(common, config, [&](const distributed::Machine& machine) {
    if (config.sweep.matrix.has_value())
      spdlog::warn("this is one run without the matrix; `trainyard sweep` runs that");
    // Refused now, not after training.
    static_cast<void>(machine.precision(config.evaluate.precision));
    evaluation_identity(config);
    const auto work = [&](Experiment& experiment) {
      experiment.check();
      if (*config.lora.rank > 0 && !ended_training(experiment))
        forecast_final_scores(experiment, machine);
      const Summary summary = train(experiment, machine);
      return summary.status == Status::kFinished ? evaluate_run(experiment, machine) : summary;
    };
    return lead_experiment({.stages = {Stage::kPrepare, Stage::kTrain, Stage::kEvaluate},
                            .restart = flags.restart,
                            .work = work},
                           common, config, machine);
  });
}

}  // namespace

Command run_command() {
  return make_command("run", "Prepare, train and evaluate: whichever are not up to date",
                      "experiment.toml --lr 1e-3 --set model.layers=6 --name deeper", execute_run);
}

}  // namespace trainyard::app
