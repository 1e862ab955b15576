#include "pipeline/stages/evaluate.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <stdexcept>

#include "data/storage/stored_json.h"
#include "data/text/regex.h"
#include "models/layers/language_model.h"
#include "pipeline/distributed/rpc.h"
#include "pipeline/evaluate/model_scores.h"
#include "pipeline/generate/text_generator.h"
#include "pipeline/model_source/base_lookup.h"
#include "pipeline/model_source/model_lookup.h"
#include "pipeline/run/evaluation_folder.h"
#include "pipeline/run/provenance.h"
#include "pipeline/stages/identity.h"
#include "pipeline/stages/plan.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

Json samples_of(const Config& config, const LoadedModel& loaded, const std::string& validation) {
  const bool has_validation = !validation.empty();
  const bool on_examples =
      has_validation ? data::TokenStream(validation).holds_examples()
                     : config.data.prompt.has_value() || config.data.messages_field.has_value();
  const EvaluateSettings& settings = config.evaluate;
  const data::Tokenizer& tokenizer = loaded.tokenizer;
  const std::string text = *settings.sample_prompt;
  const bool is_chat = on_examples && !tokenizer.conventions().chat_template.empty();
  const bool needs_prompt = is_chat || !has_validation;
  if (*settings.sample_tokens == 0 || (needs_prompt && text.empty())) return Json::array();
  const Prompt prompt =
      is_chat ? chat_prompt(tokenizer, {tokenizer, /*knows_date=*/true}, first_turn(text))
              : text_prompt(tokenizer, text);
  const Generated sample = TextGenerator(*loaded.model, tokenizer, loaded.free_bytes)
                               .generate(prompt, {{.max_tokens = *settings.sample_tokens}});
  return Json::array({{{"prompt", text + (is_chat ? "\n" : "")}, {"text", sample.text}}});
}

// In place of what an earlier evaluation has left, whose tasks may have been others.
void add_evaluation(Summary& summary, const fs::path& folder, const Config& config,
                    const LoadedModel& loaded, const ScoringRequest& request,
                    distributed::Group& group) {
  distributed::call_workers(group, distributed::Procedure::kScore, request);
  Scores scores = score_model(loaded, request, config, group);
  for (const auto& [name, value] : summary.metrics.items()) {
    if (name.starts_with("train.") || name.starts_with("validation."))
      scores.metrics.emplace(name, value);  // unless it has been scored again
  }
  summary.samples = samples_of(config, loaded, request.validation);
  loaded.join();
  fs::remove_all(folder / "items");
  for (tasks::TaskResult& task : scores.tasks) scores.metrics.update(task.conclude(folder));
  summary.metrics = scores.metrics;
}

std::optional<Preparation> validation_data(const Config& config) {
  const DataSettings& data = config.data;
  if (!config.tasks.empty() && !data.train.has_value() && !data.validation.has_value())
    return std::nullopt;
  return std::optional<Preparation>(std::in_place, config, /*validation_only=*/true);
}

// runs/a/checkpoints/step-000100 is "a-step-000100", and runs/a/model is "a-model".
std::string short_name(const fs::path& model) {
  if (model.is_relative()) return data::replace_all(model.string(), "/", "--");
  fs::path run = model.parent_path();
  if (run.filename() == "checkpoints") run = run.parent_path();
  const std::string name = model.filename();
  return RunFolder(run).holds_run() ? run.filename().string() + "-" + name : name;
}

// The model whose scores the folder holds; empty if the folder is free.
std::optional<fs::path> model_scored_in(const fs::path& out) {
  if (is_unused(out)) return std::nullopt;
  try {
    return read_evaluation_manifest(out).value("model", "");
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

Summary evaluate_run(Experiment& experiment, const distributed::Machine& machine) {
  const Config& config = experiment.config();
  Summary summary = require_trained(experiment);
  if (is_evaluated(config, summary)) {
    spdlog::info("evaluate: skipped, as the scores are up to date");
    return summary;
  }
  const PreparedData& data = experiment.open();
  experiment.on_writing();
  spdlog::info(
      "evaluate: reading {} tokens, as {}", data.validation.size(),
      summary.evaluation.is_null() ? "this model has no scores yet" : "[evaluate] has changed");
  const Json identity = evaluation_identity(config);
  const models::ModelFiles model = experiment.files_of(experiment.folder().model());
  add_evaluation(
      summary, experiment.folder().path(), config,
      LoadedModel(model, machine, config.evaluate.precision),
      {model, data.validation.folder(), experiment.model_spec(data.tokenizer.size()).context},
      machine.group());
  summary.evaluation = identity;
  experiment.conclude(summary);
  return summary;
}

ModelEvaluation::ModelEvaluation(const Config& config, const fs::path& model,
                                 const std::optional<fs::path>& out)
    : config_(config),
      named_(model),
      out_(out.value_or(fs::path(config.run_dir().string() + "-eval") / short_name(model))),
      preparation_(validation_data(config)),
      identity_(evaluation_identity(config)),
      model_(find_model(model)) {
  const std::optional<fs::path> earlier = model_scored_in(out_);
  if (!out && earlier && *earlier != name_in_manifest()) {
    throw std::invalid_argument(
        shown(out_) +
        ": holds the scores of another model of this name; choose a folder with --out");
  }
}

// Relative, so that a project which has moved still knows its own.
fs::path ModelEvaluation::name_in_manifest() const {
  return named_.is_relative() ? named_ : named_.lexically_relative(out_);
}

// A model is compared with what is fine-tuned from it on the same windows.
std::int64_t ModelEvaluation::validation_context(const models::ModelSpec& spec) const {
  return config_.model.pretrained.has_value() || config_.model.context.given()
             ? config_.model.context.value_or(kPretrainedContext)
             : spec.context;
}

Json ModelEvaluation::describe_plan(const distributed::Machine& machine) {
  const models::ModelFiles files = find_files(model_.path());
  const models::ModelSpec spec =
      inspect_with_tokenizer(files, load_tokenizer(files)).for_inference();
  Json plan{{"model", model_.path()}, {"out", out_}, {"parameters", parameter_count(spec)}};
  plan["memory"]["scoring_gib"] =
      forecast_scoring(spec, machine, config_.evaluate.precision,
                       config_.evaluate.context.value_or(validation_context(spec)));
  if (preparation_)
    plan["data"]["validation"]["bytes"] =
        preparation_->corpus().text_bytes(data::Split::kValidation);
  for (const TaskSettings& task : config_.tasks)
    plan["tasks"][task.name]["items"] = tasks::Task(task).items.size();
  return plan;
}

Summary ModelEvaluation::run(const distributed::Machine& machine) {
  const LoadedModel loaded(find_files(model_.path()), machine, config_.evaluate.precision);
  ScoringRequest request{.model = loaded.files,
                         .validation_context = validation_context(loaded.model->spec())};
  Json manifest{{"model", name_in_manifest()},
                {"launch", machine.describe()},
                {"first_start", provenance_of(config_)}};
  if (preparation_) {
    const data::TokenStream validation =
        preparation_->tokens(data::Split::kValidation, loaded.tokenizer);
    spdlog::info("evaluate: reading {} tokens with {}", validation.size(), shown(named_));
    request.validation = validation.folder();
    manifest["token_hash"] = validation.facts().hash;
  }
  Summary summary{.status = Status::kFinished, .evaluation = identity_};
  if (is_checkpoint(model_.path()))
    summary.step = CheckpointRecord::read(model_.path()).progress.step;
  fs::create_directories(out_);
  data::write_stored_json(out_ / "manifest.json", kEvaluationFormat, manifest);
  fs::remove(out_ / "summary.json");  // it may be another model's
  add_evaluation(summary, out_, config_, loaded, request, machine.group());
  summary.write(out_);
  return summary;
}

}  // namespace trainyard
