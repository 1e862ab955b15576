#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/stages/plan.h"

namespace trainyard::app {

Outcome prepare_command(const Arguments& arguments) {
  const Config config(config_sources(arguments));
  const std::jthread watcher = exit_on_stop_signal(arguments);
  Experiment experiment(config, /*restart=*/false);
  if (arguments.dry_run) return plan_outcome(describe_plan(experiment, {Stage::kPrepare}, nullptr));
  Preparation& preparation = experiment.preparation();
  return plain_outcome(preparation.describe(preparation.prepare(experiment.fixed_tokenizer())));
}

}  // namespace trainyard::app
