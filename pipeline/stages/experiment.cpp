#include "pipeline/stages/experiment.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <random>
#include <stdexcept>

#include "data/chat/example_encoder.h"
#include "data/storage/checksums.h"
#include "data/storage/stored_json.h"
#include "models/formats/model_config.h"
#include "pipeline/model_source/base_lookup.h"
#include "pipeline/model_source/model_lookup.h"
#include "pipeline/report/formats.h"
#include "pipeline/run/console.h"
#include "pipeline/run/provenance.h"
#include "pipeline/run/remote_inputs.h"
#include "pipeline/run/stored_config.h"
#include "pipeline/stages/identity.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWaysOn =
    "Pass --name NAME to start a new run beside it, or train with --restart to move it aside and "
    "start over.";

std::optional<Manifest> manifest_to_follow(const RunFolder& folder, bool restart) {
  return restart && folder.holds_run() ? std::nullopt : folder.read_manifest();
}

data::Tokenizer load_own_tokenizer(const fs::path& folder) {
  try {
    return data::Tokenizer::load(folder);
  } catch (const data::DamagedFile& damage) {
    throw std::invalid_argument(
        fmt::format("{}; delete {} to have it made again", damage.cause(), shown(folder)));
  }
}

// `trainyard run OLD --name NEW` is expected to repeat OLD.
void warn_of_other_data(const Config& config, const Json& identity) {
  for (const fs::path& file : config.files()) {
    const RunFolder original(file.parent_path());
    if (file != original.config_file() || !original.holds_run()) continue;
    const Json before = original.read_manifest().value().identity;
    for (const Setting<Paths>* files : {&config.data.train, &config.data.validation}) {
      if (files->from_command_line() || before.value(files->key, Json()) == identity[files->key])
        continue;
      spdlog::warn(
          "the files of {} have changed since {} was trained, so the two runs differ in their data",
          files->key, shown(original.path()));
    }
  }
}

bool is_from_earlier_attempt(const RunFolder& folder, const distributed::Membership& member) {
  return member.repeated && folder.holds_run() && folder.read_manifest().value().job == member.job;
}

}  // namespace

Experiment::Experiment(const Config& config, bool restart, distributed::Membership member)
    : config_(config),
      member_(std::move(member)),
      folder_(config.run_dir()),
      restart_(restart && !is_from_earlier_attempt(folder_, member_)),
      manifest_(manifest_to_follow(folder_, restart_)),
      preparation_(config, /*validation_only=*/false,
                   manifest_ ? manifest_->sources : Json::object()),
      identity_(identity_of(config, preparation_.corpus())) {
  identity_[config.model.pretrained.key] = pretrained_fingerprint();
  identity_[config.train.from.key] = source_fingerprint();
  if (!manifest_) warn_of_other_data(config, identity_);
  if (has_older_encoding() && changes_between(config, manifest_->identity, identity_).empty())
    preparation_.keep_earlier_tokens(manifest_->token_hashes);
}

bool Experiment::has_older_encoding() const {
  return manifest_ && manifest_->example_encoding < data::kExampleEncoding &&
         (preparation_.holds_examples() || config_.data.text_field.value.size() > 1);
}

// A requeued job does not look at its source again: that may have moved on, or be gone. On another
// machine it is gone from another path, but a mistyped one has another name too.
bool Experiment::is_earlier_source(const fs::path& now, const fs::path& earlier) const {
  return !earlier.empty() &&
         (earlier == now || folder_.moved_along(earlier, *manifest_) == now ||
          (now.is_absolute() && !fs::exists(now) && now.filename() == earlier.filename()));
}

std::optional<fs::path> Experiment::own_weights() const {
  if (!manifest_) return std::nullopt;
  if (models::is_model_folder(folder_.model())) return folder_.model();
  return CheckpointFolders(folder_.checkpoints()).newest();
}

Json Experiment::pretrained_fingerprint() {
  const Path& named = config_.model.pretrained;
  if (!named.has_value()) return nullptr;
  if (!own_weights() || !is_earlier_source(*named, manifest_->pretrained))
    return preparation_.pretrained().fingerprint();
  Json earlier = manifest_->identity.value(named.key, Json());
  const std::optional<Summary> summary = Summary::read(folder_.path());
  if (!summary || summary->evaluation.is_null() || (*named).is_relative()) return earlier;
  // Nothing is left to resume, and "up to date" would be a claim about the source too.
  try {
    if (Json(preparation_.pretrained().fingerprint()) != earlier) {
      spdlog::warn(
          "model.pretrained: {} is no longer the model that this run started from; --restart or "
          "--name trains on the new one",
          shown(*named));
    }
  } catch (const std::invalid_argument& problem) {
    spdlog::warn("{}. This run has finished, and is not compared with it", problem.what());
  }
  return earlier;
}

models::ModelFiles Experiment::files_of(const fs::path& own) const {
  return find_files(own, config_.model.pretrained.value_or({}));
}

models::ModelSpec Experiment::model_spec(std::int64_t vocabulary) {
  if (!config_.model.pretrained.has_value()) return config_.model_spec(vocabulary);
  const std::optional<fs::path> own = own_weights();
  try {
    if (own) return pretrained_spec(config_, files_of(*own));
  } catch (const MissingBase&) {
    throw;
  } catch (const std::invalid_argument& damage) {
    spdlog::debug("taking the shape from model.pretrained, as {}", damage.what());
  }
  return pretrained_spec(config_, preparation_.pretrained().files());
}

Json Experiment::source_fingerprint() const {
  const Path& from = config_.train.from;
  if (!from.has_value()) return nullptr;
  if (manifest_ && is_earlier_source(*from, manifest_->from)) {
    return manifest_->identity.value(from.key, Json());
  }
  return CheckpointRecord::read(source_checkpoint()).weights_checksum();
}

fs::path Experiment::source_checkpoint() const {
  const Path& from = config_.train.from;
  try {
    if (!source_) source_ = find_checkpoint(*from);
  } catch (const std::invalid_argument& error) {
    from.refuse(error.what());
  }
  const fs::path& checkpoint = source_.value().path();
  if (*checkpoint.lexically_relative(folder_.path()).begin() != "..") {
    from.refuse(
        "lies in this run's own folder; a run resumes by itself, and --name starts a new one from "
        "there");
  }
  check_can_go_on_from(checkpoint, config_, identity_);
  return checkpoint;
}

void Experiment::release_source() {
  if (source_) source_->release();
  preparation_.release_pretrained();
}

void Experiment::check() const {
  if (!manifest_) return;
  const std::vector<Change> changes = changes_between(config_, manifest_->identity, identity_);
  if (changes.empty()) return;
  const bool could_continue =
      std::ranges::all_of(changes, may_differ_from_source) && !config_.train.from.has_value();
  throw std::invalid_argument(fmt::format(
      "{} was trained with different settings:{}\n{}{}", shown(folder_.path()), listed(changes),
      kWaysOn,
      could_continue ? "\nTo go on from its weights, pass --name NAME --set train.from=" +
                           shown(folder_.path())
                     : ""));
}

std::optional<data::Tokenizer> Experiment::fixed_tokenizer() const {
  const fs::path own = folder_.tokenizer();
  if (manifest_ && fs::exists(own) &&
      changes_between(config_, manifest_->identity, identity_).empty()) {
    const data::Tokenizer tokenizer = load_own_tokenizer(own);
    return manifest_->joins_pieces ? tokenizer : tokenizer.with_pieces_apart();
  }
  if (config_.train.from.has_value()) return data::Tokenizer::load(source_checkpoint());
  return std::nullopt;
}

const PreparedData& Experiment::open() {
  if (data_) return *data_;
  check();
  if (folder_.holds_run()) folder_.lock();
  const PreparedData& data = data_.emplace(preparation_.prepare(fixed_tokenizer()));
  if (!manifest_) {
    const std::int64_t embeddings = model_spec(data.tokenizer.size()).vocabulary;
    require_embeddings(data.train, data.tokenizer, embeddings, "the training data");
    require_embeddings(data.validation, data.tokenizer, embeddings, "the validation data");
  }
  const Json token_hashes{{"train", data.train.facts().hash},
                          {"validation", data.validation.facts().hash}};

  // Only now, so that bad input leaves the old run where it is.
  if (restart_ && folder_.holds_run())
    spdlog::info("moved the old run to {}", shown(folder_.move_aside()));
  folder_.lock();
  manifest_ = folder_.read_manifest();  // another process may have been here meanwhile
  check();
  const Json start = provenance_of(config_);
  if (!manifest_) {
    manifest_ = {.identity = identity_,
                 .token_hashes = token_hashes,
                 .first_processes = member_.size,
                 .job = member_.job,
                 .joins_pieces = true,
                 .example_encoding = data::kExampleEncoding,
                 .id = fmt::format("{:08x}{:08x}", std::random_device()(), std::random_device()()),
                 .created = std::time(nullptr),
                 .first_start = start};
  } else if (manifest_->token_hashes != token_hashes && has_older_encoding()) {
    throw std::invalid_argument(fmt::format(
        "{0}: an earlier release read this data in a way that has been corrected since, "
        "and "
        "its shards are no longer in {1}. To finish the run as it began, put them back or run "
        "`trainyard prepare` of that release. To go on from its weights with the corrected "
        "data, pass --name NAME --set model.pretrained={0}",
        shown(folder_.path()), shown(config_.cache_dir())));
  } else if (manifest_->token_hashes != token_hashes) {
    throw std::invalid_argument(fmt::format(
        "{}: the data now gives other tokens than this run trained on; restore its {}/. {}",
        shown(folder_.path()), folder_.tokenizer().filename().string(), kWaysOn));
  }
  manifest_->latest_start = start;
  write_settings();
  if (!fs::exists(folder_.tokenizer())) {
    data::StagedFolder staged(folder_.tokenizer());
    data.tokenizer.save(staged.path());
    data::write_checksums(staged.path());
    staged.commit();
  }
  log_to_file(folder_.log_file());
  return data;
}

std::string Experiment::earlier_precision() const {
  return manifest_ ? manifest_->identity.value(config_.train.precision.key, "auto") : "auto";
}

void Experiment::record_launch(const std::string& precision, const Json& launch,
                               std::int64_t total_steps) {
  Manifest& manifest = manifest_.value();
  if (earlier_precision() == "auto") manifest.identity[config_.train.precision.key] = precision;
  manifest.total_steps = total_steps;
  manifest.launch = launch;
  manifest.launch["precision"] = precision;
  write_settings();
}

void Experiment::conclude(const Summary& summary) const {
  folder_.check_is_in_place();
  summary.write(folder_.path());
  report::write_files(report::Ranking(report::gather({folder_.path()})), folder_.path());
}

void Experiment::write_settings() {
  identity_[config_.train.precision.key] = earlier_precision();
  Manifest& manifest = manifest_.value();
  manifest.folder = folder_.path();
  manifest.from = config_.train.from.value_or({});
  manifest.pretrained = config_.model.pretrained.value_or({});
  manifest.sources.update(versions_read());
  folder_.write_manifest(manifest);
  write_stored_config(folder_, config_, earlier_precision());
}

}  // namespace trainyard
