#include "pipeline/stages/plan.h"

#include <spdlog/spdlog.h>

#include "data/storage/checksums.h"
#include "data/storage/stored_json.h"
#include "data/text/log_once.h"
#include "data/text/plural.h"
#include "models/formats/safetensors.h"
#include "models/layers/freezing.h"
#include "pipeline/evaluate/scoring.h"
#include "pipeline/evaluate/tasks/task.h"
#include "pipeline/model_source/loaded_model.h"
#include "pipeline/stages/identity.h"
#include "pipeline/train/memory_plan.h"
#include "pipeline/train/schedule.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;
using data::Split;

std::optional<data::Tokenizer> known_tokenizer(Experiment& experiment) {
  const std::optional<data::Tokenizer> fixed = experiment.fixed_tokenizer();
  return fixed ? fixed : experiment.preparation().existing_tokenizer();
}

// Empty until the split has been tokenized.
std::optional<data::TokenStream> known_tokens(Experiment& experiment, Split split) {
  const std::optional<data::Tokenizer> tokenizer = known_tokenizer(experiment);
  return tokenizer ? experiment.preparation().existing_tokens(split, *tokenizer) : std::nullopt;
}

models::ModelSpec spec_of(Experiment& experiment) {
  const std::optional<data::Tokenizer> tokenizer = known_tokenizer(experiment);
  models::ModelSpec spec =
      experiment.model_spec(tokenizer ? experiment.preparation().for_data(*tokenizer).size()
                                      : *experiment.config().tokenizer.vocab_size);
  if (!experiment.preparation().holds_examples()) return spec;
  std::int64_t longest = 0;
  for (const Split split : {Split::kTrain, Split::kValidation}) {
    const std::optional<data::TokenStream> tokens = known_tokens(experiment, split);
    longest = std::max(longest, tokens ? dataset_with_targets(*tokens, spec.context, false).length()
                                       : spec.context);
  }
  return spec.for_at_most(longest);
}

std::optional<fs::path> own_checkpoint(const Experiment& experiment) {
  return experiment.has_run() ? CheckpointFolders(experiment.folder().checkpoints()).newest()
                              : std::nullopt;
}

// Configs may be edited, so they have no checksums, but a model needs these.
void check_has_files_of(const fs::path& checkpoint, const fs::path& model) {
  for (const char* name :
       {models::kConfigFile, models::kAdapterConfigFile, data::kTokenizerJsonFile}) {
    if (fs::exists(checkpoint / name) && (!fs::exists(model / name) || fs::is_empty(model / name)))
      throw data::DamagedFile((model / name).string() + ": is missing or empty");
  }
}

// Where the last checkpoint can make a new one, a damaged model counts as missing, and so does one
// of another type than checkpoint.model_dtype.
bool has_whole_model(const Experiment& experiment) {
  const Config& config = experiment.config();
  const char* name = *config.lora.rank > 0 ? models::kAdapterWeightsFile : models::kWeightsFile;
  if (!fs::exists(experiment.folder().model() / name)) return false;
  const std::optional<fs::path> last = own_checkpoint(experiment);
  if (!last || !(fs::exists(*last / name) || fs::exists(*last / models::kWeightsIndexFile))) {
    data::verify_folder(experiment.folder().model());
    return true;
  }
  std::string cause;
  try {
    data::verify_folder(experiment.folder().model());
    check_has_files_of(*last, experiment.folder().model());
    const models::SafetensorsReader file(experiment.folder().model() / name);
    return std::ranges::all_of(file.names(), [&](const std::string& tensor) {
      return file.type(tensor) == models::type_named(*config.checkpoint.model_dtype);
    });
  } catch (const data::DamagedFile& damage) {
    cause = damage.cause();
  } catch (const std::invalid_argument& unreadable) {
    cause = unreadable.what();
  }
  warn_once(cause + "; `trainyard run` writes the model again from the last checkpoint");
  return false;
}

// Empty without train.from, and once the run has a checkpoint of its own.
std::optional<Position> source_position(const Experiment& experiment) {
  if (!experiment.config().train.from.has_value() || own_checkpoint(experiment))
    return std::nullopt;
  return CheckpointRecord::read(experiment.source_checkpoint()).progress.position();
}

// Empty for a length in epochs over data that is not tokenized yet.
std::optional<Schedule> known_schedule(Experiment& experiment, Position start) {
  const Config& config = experiment.config();
  const std::int64_t context = spec_of(experiment).context;
  if (!config.train.epochs.has_value()) return Schedule(config, {0, context}, start);
  const std::optional<data::TokenStream> train = known_tokens(experiment, Split::kTrain);
  if (!train) return std::nullopt;
  return Schedule(config, {data::Dataset(*train, context).count(), context}, start);
}

std::string plan_prepare(Experiment& experiment) {
  if (!known_tokenizer(experiment)) return "train a tokenizer and tokenize";
  const bool cached =
      known_tokens(experiment, Split::kTrain) && known_tokens(experiment, Split::kValidation);
  return cached ? "up to date" : "tokenize";
}

std::string plan_train(const Experiment& experiment) {
  if (const std::optional<Summary> ended = ended_training(experiment)) {
    return ended->status == Status::kFinished ? "up to date" : "nothing: the run has diverged";
  }
  if (const std::optional<fs::path> own = own_checkpoint(experiment))
    return "resume from " + shown(*own);
  if (experiment.config().train.from.has_value())
    return "start from " + shown(experiment.source_checkpoint());
  if (const Path& pretrained = experiment.config().model.pretrained; pretrained.has_value())
    return "start from " + shown(*pretrained);
  return "start from random weights";
}

std::string plan_evaluate(const Experiment& experiment) {
  const std::optional<Summary> ended = ended_training(experiment);
  if (ended && is_evaluated(experiment.config(), *ended)) return "up to date";
  std::string plan = "score the validation split";
  for (const TaskSettings& task : experiment.config().tasks)
    plan += fmt::format(", {} ({})", task.name,
                        data::counted(std::ssize(tasks::Task(task).items), "item"));
  return plan;
}

// Until the data is tokenized, the rows are taken to be full.
data::RowSurvey known_rows(Experiment& experiment, std::int64_t context) {
  const Config& config = experiment.config();
  const std::optional<data::TokenStream> tokens = known_tokens(experiment, Split::kTrain);
  if (!tokens || !tokens->holds_examples()) return {};
  data::Dataset rows(*tokens, context);
  rows.weigh(config.data.weights.value_or({}));
  return rows.survey(*config.train.batch_size);
}

// Empty for plain text, and until there is a tokenizer.
Json describe_examples(Experiment& experiment, Split split) {
  Preparation& preparation = experiment.preparation();
  const std::optional<data::Tokenizer> tokenizer =
      preparation.holds_examples() ? known_tokenizer(experiment) : std::nullopt;
  if (!tokenizer) return Json::object();
  return preparation.tally_examples(split, *tokenizer)
      .describe(experiment.model_spec(tokenizer->size()).context);
}

MemoryPlanner memory_planner(Experiment& experiment, const distributed::Machine& machine) {
  const Config& config = experiment.config();
  const std::string precision = training_precision(experiment, machine);
  const models::ModelSpec spec = spec_of(experiment);
  return {config,
          spec,
          machine.placement(precision),
          machine.processes(),
          machine.memory(),
          known_rows(experiment, spec.context)};
}

}  // namespace

std::optional<Summary> ended_training(const Experiment& experiment) {
  if (!experiment.has_run()) return std::nullopt;
  const std::optional<Summary> summary = Summary::read(experiment.folder().path());
  const bool ended =
      summary && (summary->status == Status::kDiverged ||
                  (summary->status == Status::kFinished && has_whole_model(experiment)));
  return ended ? summary : std::nullopt;
}

bool is_evaluated(const Config& config, const Summary& summary) {
  return summary.evaluation == evaluation_identity(config);
}

std::optional<double> planned_epochs(Experiment& experiment) {
  const std::optional<data::TokenStream> train = known_tokens(experiment, Split::kTrain);
  if (!train || train->holds_examples()) return std::nullopt;
  const Schedule schedule =
      known_schedule(experiment, source_position(experiment).value_or(Position{})).value();
  return static_cast<double>(schedule.total_samples() * spec_of(experiment).context) /
         static_cast<double>(train->size());
}

bool overflows_fp16(Experiment& experiment) {
  return experiment.config().model.pretrained.has_value() &&
         models::family_of(spec_of(experiment)).overflows_fp16;
}

std::string training_precision(Experiment& experiment, const distributed::Machine& machine) {
  const Text& setting = experiment.config().train.precision;
  const std::string precision = machine.precision(setting, experiment.earlier_precision());
  return precision == "fp16" && *setting != "fp16" && overflows_fp16(experiment) ? "fp32"
                                                                                 : precision;
}

void check_training_can_start(Experiment& experiment, const distributed::Machine& machine) {
  const Config& config = experiment.config();
  std::ignore = memory_planner(experiment, machine).first();  // refuses what cannot fit

  if (experiment.has_run() && !own_checkpoint(experiment) && *config.checkpoint.keep > 0 &&
      fs::exists(experiment.folder().model())) {
    throw std::invalid_argument(
        shown(experiment.folder().path()) +
        ": has a model but no checkpoint or summary, and training would replace it; "
        "score it with `evaluate --model`, or pass --restart");
  }

  const std::optional<Position> source = source_position(experiment);
  if (!source) return;
  try {
    const fs::path checkpoint = experiment.source_checkpoint();
    CheckpointRecord::read(checkpoint).verify(checkpoint);
  } catch (const data::DamagedFile& damage) {
    config.train.from.refuse(fmt::format("{}; name another checkpoint", damage.what()));
  }
  const std::optional<Schedule> schedule = known_schedule(experiment, *source);
  if (schedule) check_ends_after(*schedule, *source, config);
}

double forecast_final_scores(Experiment& experiment, const distributed::Machine& machine) {
  const Config& config = experiment.config();
  models::ModelSpec spec = spec_of(experiment);
  if (!spec.lora) models::freeze_matrices(spec, models::type_named(*config.checkpoint.model_dtype));
  return forecast_scoring(spec, machine, config.evaluate.precision,
                          config.evaluate.context.value_or(spec.context));
}

Json describe_plan(Experiment& experiment, const std::vector<Stage>& stages,
                   const distributed::Machine* machine) {
  const Config& config = experiment.config();
  Json plan{{"run_dir", experiment.folder().path()}, {"stages", Json::object()}};
  for (const Split split : {Split::kTrain, Split::kValidation}) {
    const std::optional<data::TokenStream> tokens = known_tokens(experiment, split);
    plan["data"][data::name_of(split)] = {
        {"bytes", experiment.preparation().corpus().text_bytes(split)},
        {"tokens", tokens ? Json(tokens->size()) : Json()}};
    plan["data"][data::name_of(split)].update(describe_examples(experiment, split));
  }
  for (const Stage stage : stages) {
    if (stage == Stage::kPrepare) plan["stages"]["prepare"] = plan_prepare(experiment);
    if (stage == Stage::kTrain) plan["stages"]["train"] = plan_train(experiment);
    if (stage == Stage::kEvaluate) plan["stages"]["evaluate"] = plan_evaluate(experiment);
  }
  if (machine == nullptr) return plan;

  experiment.check();
  if (plan["stages"].contains("train") && !ended_training(experiment)) {
    check_training_can_start(experiment, *machine);
    const MemoryPlanner planner = memory_planner(experiment, *machine);
    planner.warn_about(planner.first(), experiment.config().train);
    plan["memory"] = planner.forecast();
  }
  if (plan["stages"].value("evaluate", "up to date") != "up to date")
    plan["memory"]["scoring_gib"] = forecast_final_scores(experiment, *machine);
  plan.update(parameter_counts(spec_of(experiment)));
  const std::optional<Schedule> schedule =
      known_schedule(experiment, source_position(experiment).value_or(Position{}));
  const std::optional<double> epochs = planned_epochs(experiment);
  plan.update({{"device", machine->device_name()},
               {"precision", training_precision(experiment, *machine)},

               {"steps", schedule ? Json(schedule->total_steps()) : Json()},
               {"epochs", epochs ? Json(*epochs) : Json()},
               {"tokens", schedule && !experiment.preparation().holds_examples()
                              ? Json(schedule->total_samples() * spec_of(experiment).context)
                              : Json()},
               {"settings", Json::object()}});
  for (const AnySetting* setting : config.all()) plan["settings"][setting->key] = setting->value;
  return plan;
}

}  // namespace trainyard
