#include "pipeline/nightly/entry.h"

#include <spdlog/spdlog.h>
#include <sysexits.h>

#include "data/storage/content_hash.h"
#include "pipeline/config/toml_text.h"
#include "pipeline/hardware/errors.h"
#include "pipeline/model_source/base_lookup.h"
#include "pipeline/model_source/fingerprints.h"
#include "pipeline/model_source/model_lookup.h"
#include "pipeline/run/stored_config.h"
#include "pipeline/run/subcommand.h"
#include "pipeline/run/summary.h"
#include "pipeline/stages/identity.h"
#include "pipeline/stages/prepare.h"

namespace trainyard::nightly {
namespace {

namespace fs = std::filesystem;

std::string short_hash(const Json& value) {
  return data::hash_text(value.dump(-1, ' ', false, Json::error_handler_t::replace)).substr(0, 16);
}

// A night that failed from a fault in the code must be done again once that is fixed.
const std::string& program_hash() {
  static const std::string hash = data::hash_file("/proc/self/exe");
  return hash;
}

// What the run that a model or checkpoint lies in says about its training.
void add_training(const fs::path& model, Record& record) {
  const fs::path parent = model.parent_path();
  const RunFolder run(parent.filename() == "checkpoints" ? parent.parent_path() : parent);
  const std::optional<Summary> summary = run.holds_run() ? Summary::read(run.path()) : std::nullopt;
  if (!summary) return;
  if (summary->status == Status::kDiverged)
    record.error =
        fmt::format("its run has diverged ({}); these are the scores of an earlier checkpoint",
                    summary->reason);
  if (model != run.model()) return;
  record.step = summary->step;
  for (const auto& [name, value] : summary->metrics.items()) {
    if (group_of(name) == "train") record.metrics[name] = value;
  }
}

}  // namespace

bool is_config(const fs::path& source) {
  return source.extension() == ".toml" && !fs::is_directory(source);
}

std::map<std::string, fs::path> listed_models(const Config& config) {
  std::map<std::string, fs::path> models;
  const OpenTable<fs::path>& table = config.nightly.models;
  for (const Path& entry : table.entries) models[table.name_of(entry)] = *entry;
  if (models.empty())
    models["main"] = config.sweep.has_trials() ? config.sweep_dir() : config.run_dir();
  return models;
}

bool has_evaluation(const Config& config) {
  return config.data.train.has_value() || config.data.validation.has_value() ||
         !config.tasks.empty();
}

// Defaults are left out, so that a release with more settings gives the same.
Fingerprints evaluation_fingerprints(const Config& config) {
  const Json identity = evaluation_identity(config);
  const Json& context = config.evaluate.context.value;
  Fingerprints fingerprints;
  for (const TaskSettings& task : config.tasks) {
    Json settings{{"context", context}};
    for (const auto& [key, value] : identity.items()) {
      if (task_named_in(key) == task.name && value != config.find(key)->default_value)
        settings[key] = value;
    }
    fingerprints[task.name] = short_hash(settings);
  }
  if (config.data.train.has_value() || config.data.validation.has_value()) {
    Preparation preparation(config, /*validation_only=*/true);
    Json parts{preparation.corpus().fingerprint(data::Split::kValidation), context};
    if (*config.train.document_mask) parts.push_back(config.train.document_mask.key);
    fingerprints["validation"] = short_hash(parts);
  }
  return fingerprints;
}

Entry::Entry(const Invocation& invocation, std::string name, fs::path source)
    : invocation_(invocation), name_(std::move(name)), source_(std::move(source)) {}

std::string Entry::describe_plan() const {
  if (is_config(source_))
    return "train " + shown(source_) + (fs::exists(source_) ? "" : ", which does not exist");
  if (source_.is_relative()) return "fetch " + source_.string() + " from the hub";
  try {
    return "score " + shown(find_model(source_).path());
  } catch (const std::invalid_argument& error) {
    return std::string("fail: ") + error.what();
  }
}

const Config& Entry::scoring_config() const {
  return own_config_ ? *own_config_ : invocation_.config;
}

std::vector<Source> Entry::own_sources() const {
  if (!is_config(source_) && !RunFolder(source_).holds_run()) {
    throw std::invalid_argument(
        "the nightly's config has nothing to score this on; give it data.validation or a task");
  }
  std::vector<Source> sources =
      is_config(source_) ? read_config_file(source_) : read_stored_config(RunFolder(source_));
  sources.insert(sources.end(), invocation_.overrides.begin(), invocation_.overrides.end());
  return sources;
}

void Entry::run(std::vector<std::string> words) const {
  words.insert(words.begin() + 2, invocation_.flags.begin(), invocation_.flags.end());
  const Setting<Seconds>& limit = invocation_.config.run.time_limit;
  const StopRequest stop(limit.has_value() ? std::optional(*limit) : std::nullopt);
  const SubcommandResult result = run_subcommand(words, without_launcher(), STDERR_FILENO, &stop);
  if (result.exit_code == 0) return;
  if (stop.cause() != 0) throw Stopped(StopRequest::name_of(stop.cause()));
  const std::string reason = result.document.value("reason", result.failure);
  if (result.exit_code == EX_TEMPFAIL) throw Stopped(reason);
  throw std::runtime_error(fmt::format("{} failed: {}", words[0], reason));
}

// A config, corpus or program that changes within a night gets a folder of its own too.
fs::path Entry::train(const fs::path& parent) const {
  const Config config(own_sources());
  if (config.train.pause_at.has_value())
    config.train.pause_at.refuse("a run that pauses would never be scored; remove it");
  Preparation preparation(config);
  const Json inputs{identity_of(config, preparation.corpus()), config.model.pretrained.value,
                    config.train.from.value, program_hash()};
  fs::path folder = parent / (name_ + "-" + short_hash(inputs).substr(0, 8));
  // The config's own mirror would hand back the run of an earlier night.
  std::string mirror = invocation_.config.nightly_mirror();
  if (!mirror.empty())
    mirror += "/" + folder.lexically_relative(invocation_.config.nightly_dir()).string();
  run({"train", source_, "--checkpoint-dir", folder, "--set=run.mirror=" + toml_value(mirror)});
  return folder;
}

void Entry::score(const fs::path& named, const NightlyFolder& folder, Record& record) {
  const HeldFolder model = find_model(named);
  if (named.is_absolute()) record.source = shown(model.path());
  if (!invocation_.data) own_config_.emplace(own_sources());
  const models::ModelFiles files = find_files(model.path());
  const data::Tokenizer tokenizer = load_tokenizer(files);
  record.data = invocation_.data ? *invocation_.data : evaluation_fingerprints(scoring_config());
  record.tokenizer = tokenizer.fingerprint();
  record.weights = model_fingerprint(files, tokenizer);
  record.scores = short_hash({record.night, name_, record.weights, record.data,
                              *scoring_config().evaluate.precision, program_hash()});

  const fs::path out = folder.scores_of(record);
  if (Summary::read(out)) {
    spdlog::info("nightly: {} has been scored this night already", name_);
  } else {
    fs::remove_all(out);
    run({"evaluate", invocation_.data ? invocation_.file : source_, "--model", model.path(),
         "--out", out, "--set=evaluate.sample_tokens=0"});
  }
  const Summary summary = Summary::read(out).value();
  record.step = summary.step;
  record.metrics = summary.metrics;
  add_training(model.path(), record);
}

Record Entry::examine(const NightlyFolder& folder, const std::string& night) {
  Record record{.night = night, .model = name_, .source = shown(source_)};
  spdlog::info("nightly: {}, from {}", name_, record.source);
  try {
    score(is_config(source_) ? train(folder.runs_of(night)) : source_, folder, record);
  } catch (const Stopped&) {
    throw;
  } catch (const std::exception& error) {
    record.error = hardware::explain(error);
  }
  return record;
}

}  // namespace trainyard::nightly
