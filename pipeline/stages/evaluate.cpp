#include "pipeline/stages/evaluate.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <stdexcept>

#include "data/storage/stored_json.h"
#include "models/folder/model_folder.h"
#include "pipeline/evaluate/generation.h"
#include "pipeline/stages/loaded_model.h"
#include "pipeline/stages/model_lookup.h"
#include "pipeline/stages/orders.h"
#include "pipeline/stages/plan.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

constexpr data::StoredFormat kEvaluationFormat{"trainyard-evaluation", 1};

void add_evaluation(Summary& summary, const Config& config, const LoadedModel& loaded,
                    const data::TokenStream& validation, distributed::Group& group) {
  give_order(group, Order::kScore, {{"model", loaded.folder}, {"tokens", validation.folder()}});
  summary.metrics.update(loaded.score(validation, group));

  summary.samples = Json::array();
  const EvaluateSettings& settings = config.evaluate;
  if (*settings.sample_tokens > 0) {
    const Generated sample = generate(*loaded.model, loaded.tokenizer, *settings.sample_prompt,
                                      {.max_tokens = *settings.sample_tokens});
    summary.samples.push_back({{"prompt", *settings.sample_prompt}, {"text", sample.text}});
  }
  summary.evaluation = config.values(Effect::kEvaluation);
}

// runs/a/checkpoints/step-000100 is "a-step-000100", and runs/a/model is "a-model".
std::string short_name(const fs::path& model) {
  fs::path run = model.parent_path();
  if (run.filename() == "checkpoints") run = run.parent_path();
  const std::string name = model.filename();
  return RunFolder(run).holds_run() ? run.filename().string() + "-" + name : name;
}

// The model whose scores the folder holds; empty if the folder is free.
std::optional<fs::path> model_scored_in(const fs::path& out) {
  if (is_unused(out)) return std::nullopt;
  try {
    return data::read_stored_json(out / "manifest.json", kEvaluationFormat).value("model", "");
  } catch (const data::DamagedFile&) {
    throw std::invalid_argument(shown(out) +
                                ": holds something other than an evaluation; choose another --out");
  }
}

}  // namespace

Summary require_trained(const Experiment& experiment) {
  experiment.check();
  const std::optional<Summary> summary = ended_training(experiment);
  if (summary && summary->status == Status::kFinished) return *summary;
  throw std::invalid_argument(shown(experiment.folder().path()) +
                              ": has no finished model; run `trainyard train` first, or score a "
                              "checkpoint with --model");
}

Summary evaluate_run(Experiment& experiment, const hardware::Machine& machine) {
  const Config& config = experiment.config();
  Summary summary = require_trained(experiment);
  if (is_evaluated(config, summary)) {
    spdlog::info("evaluate: skipped, as the scores are up to date");
    return summary;
  }
  const PreparedData& data = experiment.open();
  spdlog::info(
      "evaluate: scoring {} tokens, as {}", data.validation.size(),
      summary.evaluation.is_null() ? "this model has no scores yet" : "[evaluate] has changed");
  add_evaluation(summary, config,
                 LoadedModel(experiment.folder().model(), machine, config.evaluate.precision),
                 data.validation, machine.group());
  experiment.conclude(summary);
  return summary;
}

ModelEvaluation::ModelEvaluation(const Config& config, const fs::path& model,
                                 const std::optional<fs::path>& out)
    : config_(config),
      named_(model),
      model_(find_model(model)),
      out_(out.value_or(fs::path(config.run_dir().string() + "-eval") / short_name(model))),
      preparation_(config, /*validation_only=*/true) {
  // Relative, so that a project which has moved still knows its own.
  const std::optional<fs::path> earlier = model_scored_in(out_);
  if (!out && earlier && *earlier != named_.lexically_relative(out_)) {
    throw std::invalid_argument(
        shown(out_) +
        ": holds the scores of another model of this name; choose a folder with --out");
  }
}

Json ModelEvaluation::describe_plan() {
  tokenizer_of_model(model_.path());
  return {
      {"model", model_.path()},
      {"out", out_},
      {"parameters", models::LanguageModel(models::read_model_spec(model_.path())).table().count()},
      {"data",
       {{"validation", {{"bytes", preparation_.corpus().text_bytes(data::Split::kValidation)}}}}}};
}

Summary ModelEvaluation::run(const hardware::Machine& machine) {
  const LoadedModel loaded(model_.path(), machine, config_.evaluate.precision);
  const data::TokenStream validation =
      preparation_.tokens(data::Split::kValidation, loaded.tokenizer);
  spdlog::info("evaluate: scoring {} tokens with {}", validation.size(), shown(loaded.folder));
  Summary summary{.status = Status::kFinished};
  if (is_checkpoint(loaded.folder))
    summary.step = CheckpointRecord::read(loaded.folder).progress.step;
  add_evaluation(summary, config_, loaded, validation, machine.group());

  fs::create_directories(out_);
  data::write_stored_json(out_ / "manifest.json", kEvaluationFormat,
                          {{"model", named_.lexically_relative(out_)},
                           {"token_hash", validation.facts().hash},
                           {"launch", machine.describe()}});
  summary.write(out_);
  return summary;
}

}  // namespace trainyard
