#include "pipeline/stages/evaluate.h"

#include "app/commands.h"
#include "app/experiment_command.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "app/shared_flags.h"
#include "pipeline/stages/plan.h"

namespace trainyard::app {
namespace {

struct EvaluateFlags {
  ConfigFlags config;
  std::optional<std::string> model;
  std::optional<std::string> out;

  void declare(CLI::App& parser) {
    declare_config(parser, config);
    CLI::Option* other =
        parser.add_option("--model", model, "Score this model in place of the run's");
    parser.add_option("--out", out, "For its scores; by default <run.dir>-eval/<model>")
        ->needs(other);
  }
};

Outcome evaluate_other_model(const EvaluateFlags& flags, const CommonFlags& common,
                             const Config& config, const distributed::Machine& machine) {
  warn_of_unused_overrides(
      config,
      {"run.dir", "run.device", "run.processes", "run.threads", "run.max_gpu_memory",
       "run.deterministic", "run.timeout", "run.restarts", "data.", "evaluate.", "model.pretrained",
       "model.context", "train.kernels", "train.shard", "train.document_mask"});
  const std::filesystem::path here = std::filesystem::current_path();
  ModelEvaluation evaluation(
      config, resolve_model(here, *flags.model),
      flags.out ? std::optional(resolve_path(here, *flags.out)) : std::nullopt);
  if (common.dry_run) return plan_outcome(evaluation.describe_plan(machine));
  return summary_outcome(evaluation.run(machine), evaluation.out());
}

Outcome execute_evaluate(const EvaluateFlags& flags, const CommonFlags& common) {
  const Config config(config_sources(flags.config));
  return run_as_job(common, config, [&](const distributed::Machine& machine) {
    if (flags.model) return evaluate_other_model(flags, common, config, machine);
    return lead_experiment(
        {.stages = {Stage::kEvaluate},
         .check = require_trained,
         .work = [&](Experiment& experiment) { return evaluate_run(experiment, machine); }},
        common, config, machine);
  });
}

}  // namespace

Command evaluate_command() {
  return make_command("evaluate",
                      "Score the run's model, or any other, on the validation text and the tasks",
                      "experiment.toml --model runs/deeper", execute_evaluate);
}

}  // namespace trainyard::app
