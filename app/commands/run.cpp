#include <spdlog/spdlog.h>

#include "app/commands.h"
#include "app/job.h"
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
    Experiment experiment(config, flags.restart, machine.group().member());
    // Refused now, not after training.
    static_cast<void>(machine.precision(config.evaluate.precision));
    evaluation_identity(config);
    if (common.dry_run) {
      return plan_outcome(
          describe_plan(experiment, {Stage::kPrepare, Stage::kTrain, Stage::kEvaluate}, &machine));
    }
    experiment.check();
    if (*config.lora.rank > 0 && !ended_training(experiment))
      forecast_final_scores(experiment, machine);
    Summary summary = train(experiment, machine);
    if (summary.status == Status::kFinished) summary = evaluate_run(experiment, machine);
    return summary_outcome(summary, experiment.folder().path());
  });
}

}  // namespace

Command run_command() {
  return make_command("run", "Prepare, train and evaluate: whichever are not up to date",
                      "experiment.toml --lr 1e-3 --set model.layers=6 --name deeper", execute_run);
}

}  // namespace trainyard::app
