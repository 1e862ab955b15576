#include "app/commands.h"
#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "app/shared_flags.h"
#include "pipeline/stages/plan.h"

namespace trainyard::app {
namespace {

struct PrepareFlags {
  ConfigFlags config;

  void declare(CLI::App& parser) { declare_config(parser, config); }
};

Outcome execute_prepare(const PrepareFlags& flags, const CommonFlags& common) {
  const Config config(config_sources(flags.config));
  const std::jthread watcher = exit_on_stop_signal(common);
  Experiment experiment(config, /*restart=*/false);
  if (common.dry_run) return plan_outcome(describe_plan(experiment, {Stage::kPrepare}, nullptr));
  Preparation& preparation = experiment.preparation();
  const PreparedData data = preparation.prepare(experiment.fixed_tokenizer());
  const std::int64_t context =
      preparation.holds_examples() ? experiment.model_spec(data.tokenizer.size()).context : 0;
  return plain_outcome(preparation.describe(data, context));
}

}  // namespace

Command prepare_command() {
  return make_command("prepare", "Train the tokenizer and tokenize the corpus", "experiment.toml",
                      execute_prepare);
}

}  // namespace trainyard::app
