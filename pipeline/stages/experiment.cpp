#include "pipeline/stages/experiment.h"

#include <spdlog/spdlog.h>

#include <stdexcept>

#include "pipeline/config/toml_text.h"
#include "pipeline/run/console.h"
#include "pipeline/stages/identity.h"
#include "pipeline/stages/model_lookup.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWaysOn =
    "Pass --name NAME to start a new run beside it, or --restart to move it aside and start over.";

bool may_differ_from_source(const Change& change) {
  return change.key.starts_with("train.") || change.key.starts_with("optimizer.");
}

std::optional<Manifest> manifest_to_follow(const RunFolder& folder, bool restart) {
  return restart && folder.holds_run() ? std::nullopt : folder.read_manifest();
}

}  // namespace

Experiment::Experiment(const Config& config, bool restart)
    : config_(config),
      restart_(restart),
      folder_(config.run_dir()),
      preparation_(config),
      manifest_(manifest_to_follow(folder_, restart)),
      identity_(identity_of(config, preparation_.corpus())) {
  identity_[config.train.from.key] = source_fingerprint();
}

// A requeued job does not look at its source again: that may have moved on, or be gone.
Json Experiment::source_fingerprint() const {
  const Path& from = config_.train.from;
  if (!from.has_value()) return nullptr;
  if (manifest_ && manifest_->from == *from) return manifest_->identity.value(from.key, Json());
  return CheckpointRecord::read(source_checkpoint()).checksums.value("model.safetensors", Json());
}

fs::path Experiment::source_checkpoint() const {
  const Path& from = config_.train.from;
  fs::path checkpoint;
  try {
    checkpoint = find_checkpoint(*from);
  } catch (const std::invalid_argument& error) {
    from.refuse(error.what());
  }
  if (*checkpoint.lexically_relative(folder_.path()).begin() != "..") {
    from.refuse(
        "lies in this run's own folder; a run resumes by itself, and --name starts a new one from "
        "there");
  }
  std::vector<Change> changes =
      changes_between(config_, CheckpointRecord::read(checkpoint).identity, identity_);
  std::erase_if(changes, may_differ_from_source);
  if (!changes.empty()) {
    from.refuse(fmt::format("only keys under [train] and [optimizer] may differ from {}, but{}",
                            shown(checkpoint), listed(changes)));
  }
  return checkpoint;
}

void Experiment::check() const {
  if (!manifest_) return;
  const std::vector<Change> changes = changes_between(config_, manifest_->identity, identity_);
  if (changes.empty()) return;
  throw std::invalid_argument(fmt::format("{} holds a run with another result:{}\n{}",
                                          shown(folder_.path()), listed(changes), kWaysOn));
}

std::optional<data::Tokenizer> Experiment::fixed_tokenizer() const {
  const fs::path own = folder_.path() / data::kTokenizerFile;
  if (manifest_ && fs::exists(own) &&
      changes_between(config_, manifest_->identity, identity_).empty()) {
    return data::Tokenizer::load(own);
  }
  if (config_.train.from.has_value()) return tokenizer_of_model(source_checkpoint());
  return std::nullopt;
}

const PreparedData& Experiment::open() {
  if (data_) return *data_;
  check();
  if (folder_.holds_run()) folder_.lock();
  const PreparedData& data = data_.emplace(preparation_.prepare(fixed_tokenizer()));
  const Json token_hashes{{"train", data.train.facts().hash},
                          {"validation", data.validation.facts().hash}};

  // Only now, so that bad input leaves the old run where it is.
  if (restart_ && folder_.holds_run())
    spdlog::info("moved the old run to {}", shown(folder_.move_aside()));
  folder_.lock();
  manifest_ = folder_.read_manifest();  // another process may have been here meanwhile
  check();
  if (!manifest_) {
    folder_.write_manifest(manifest_.emplace(
        Manifest{identity_, token_hashes, config_.train.from.value_or({}), Json()}));
  } else if (manifest_->token_hashes != token_hashes) {
    throw std::invalid_argument(fmt::format(
        "{}: the data now gives other tokens than this run trained on; restore its {}. {}",
        shown(folder_.path()), data::kTokenizerFile, kWaysOn));
  }
  if (!fs::exists(folder_.path() / data::kTokenizerFile))
    data.tokenizer.save(folder_.path() / data::kTokenizerFile);
  identity_[config_.train.precision.key] = earlier_precision();
  write_config();
  log_to_file(folder_.log_file());
  return data;
}

std::string Experiment::earlier_precision() const {
  return manifest_ ? manifest_->identity.value(config_.train.precision.key, "auto") : "auto";
}

void Experiment::record_launch(const std::string& precision, const Json& launch) {
  identity_[config_.train.precision.key] = precision;
  Manifest& manifest = manifest_.value();
  manifest.identity = identity_;
  manifest.from = config_.train.from.value_or({});
  manifest.launch = launch;
  folder_.write_manifest(manifest);
  write_config();
}

void Experiment::write_config() const {
  Json values = Json::object();
  for (const AnySetting* setting : config_.all()) values[setting->key] = setting->value;
  values[config_.train.precision.key] = earlier_precision();
  // These are about one launch, and the folder may move.
  values.erase(config_.run.dir.key);
  values.erase(config_.run.time_limit.key);
  data::write_atomically(folder_.config_file(),
                         "# All settings of this run. `trainyard run FOLDER` continues it.\n" +
                             toml_document(config_.all(), values));
}

}  // namespace trainyard
