#include "pipeline/sync/run_mirror.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "data/storage/checksums.h"
#include "data/storage/stored_json.h"
#include "data/text/regex.h"
#include "pipeline/checkpoint/folders.h"
#include "pipeline/run/summary.h"
#include "pipeline/sync/background_sync.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSummary = "summary.json";

// 0 for a name other than step-NNNNNN.
std::int64_t step_of(const fs::path& checkpoint) {
  const std::string name = checkpoint.filename();
  return data::Regex(R"(step-\d{6,15})").matches(name) ? std::stoll(name.substr(name.find('-') + 1))
                                                       : 0;
}

bool says_finished(const std::string& summary) {
  const Json fields = Json::parse(summary, nullptr, /*allow_exceptions=*/false);
  return fields.is_object() && fields.value("status", Json()) == name_of(Status::kFinished);
}

void verify_checkpoint(const fs::path& folder) { CheckpointRecord::read(folder).verify(folder); }
void verify_files(const fs::path& folder) { data::verify_folder(folder); }

}  // namespace

RunMirror::RunMirror(const std::string& url, const fs::path& folder, remote::Watch* watch)
    : run_(folder), mirror_(url, folder, watch) {
  mirror_.expect_one_writer();
}

std::optional<Manifest> RunMirror::look() {
  mirror_.look();
  manifest_.reset();
  if (mirror_.is_empty()) return std::nullopt;
  try {
    manifest_ = parse_manifest(mirror_.read(kManifestFile), url() + "/" + kManifestFile);
  } catch (const data::DamagedFile& damage) {
    throw Conflict(fmt::format("{}, but {} holds files; choose an empty place for the mirror",
                               damage.cause(), url()));
  }
  is_finished_ = mirror_.has_whole("model") && says_finished(mirror_.read(kSummary));
  return manifest_;
}

void RunMirror::check_is_same_run() const {
  const std::optional<Manifest> local = run_.read_manifest();
  if (!manifest_ || !local || local->id == manifest_->id) return;
  throw Conflict(
      fmt::format("{0} holds another run than {1}; choose another mirror, or move {1} away to go "
                  "on with the mirror's run",
                  url(), shown(run_.path())));
}

std::vector<std::string> RunMirror::steps_in(const std::string& folder) const {
  std::vector<std::string> steps;
  for (const std::string& name : mirror_.folders_in(folder)) {
    if (step_of(name) > 0 && mirror_.has_whole(name)) steps.push_back(name);
  }
  std::ranges::sort(steps, std::greater(), step_of);
  return steps;
}

bool RunMirror::has_newer_checkpoint() const {
  const std::vector<std::string> steps = steps_in("checkpoints");
  return !steps.empty() &&
         step_of(steps[0]) > step_of(CheckpointFolders(run_.checkpoints()).newest().value_or(""));
}

std::string RunMirror::lead() const {
  if (!manifest_) return "";
  const std::optional<Summary> summary = Summary::read(run_.path());
  if (summary && summary->status == Status::kFinished && fs::exists(run_.model())) return "";
  if (is_finished_) return url() + "/model";
  return has_newer_checkpoint() ? url() + "/" + steps_in("checkpoints")[0] : "";
}

void RunMirror::pull_checkpoints() const {
  const std::vector<std::string> steps = steps_in("checkpoints");
  bool has_one = false;
  for (const std::string& name : steps) {
    try {
      if (!fs::exists(run_.path() / name))
        mirror_.pull_whole(name, run_.path() / name, verify_checkpoint);
      has_one = true;
      if (!has_pinned_) return;
    } catch (const data::DamagedFile& damage) {
      spdlog::warn("{}; skipping that checkpoint", damage.what());
    }
  }
  if (!has_one && !steps.empty() && !CheckpointFolders(run_.checkpoints()).newest())
    throw remote::Refusal(
        url() + ": has no intact checkpoint; to start over, delete it or choose another mirror");
}

// The manifest first, which makes the folder a run's. The summary last, which may call it finished.
void RunMirror::pull(Parts parts) {
  RunFolder locked(run_.path());
  locked.lock();
  mirror_.pull_file(kManifestFile);
  for (const char* folder : {"", "tensorboard", "items"}) {
    for (const std::string& name : mirror_.files_in(folder)) {
      if (name != kSummary) mirror_.pull_file(name);
    }
  }
  if (mirror_.has_whole("tokenizer") && !fs::exists(run_.tokenizer()))
    mirror_.pull_whole("tokenizer", run_.tokenizer(), verify_files);
  if (parts == Parts::kAll) {
    if (const auto best = steps_in("best"); !best.empty())
      mirror_.pull_whole(best[0], run_.best(), verify_checkpoint);
    try {
      if (is_finished_) mirror_.pull_whole("model", run_.model(), verify_files);
    } catch (const data::DamagedFile& damage) {
      spdlog::warn("{}; the last checkpoint will make the model again", damage.what());
      if (steps_in("checkpoints").empty()) throw;
      is_finished_ = false;
    }
    if (!is_finished_) pull_checkpoints();
  }
  mirror_.pull_file(kSummary);
}

std::string RunMirror::local_stamp() const {
  std::string stamp = CheckpointFolders(run_.checkpoints()).newest().value_or("");
  for (const fs::path& path : {run_.best() / kRecordFile, run_.model(), run_.path() / kSummary}) {
    std::error_code missing;
    stamp += " " + std::to_string(fs::last_write_time(path, missing).time_since_epoch().count());
  }
  return stamp;
}

// Under its step, so that the one before stays whole until this one is.
void RunMirror::push_best() {
  const OpenFolder best(run_.best());
  if (!best.files.contains(kRecordFile)) return;
  const std::int64_t step = Json::parse(best.text_of(kRecordFile)).at("progress").at("step");
  const std::string name = CheckpointFolders("best").path_of(step);
  mirror_.push_whole(name, best);
  for (const std::string& other : mirror_.folders_in("best")) {
    if (other != name) mirror_.remove_folder(other);
  }
}

void RunMirror::prune(std::int64_t keep) {
  std::vector<std::string> kept = steps_in("checkpoints");
  kept.resize(std::min(std::ssize(kept), keep));
  for (const std::string& name : mirror_.folders_in("checkpoints")) {
    if (step_of(name) > 0 && std::ranges::count(kept, name) == 0 && !fs::exists(run_.path() / name))
      mirror_.remove_folder(name);
  }
}

// The summary and the list of checkpoints are read first, so that neither is ahead of the logs.
void RunMirror::push(std::optional<std::int64_t> keep) {
  const CheckpointFolders checkpoints(run_.checkpoints());
  const std::vector<std::int64_t> steps = checkpoints.steps_newest_first();
  const std::optional<std::string> summary =
      fs::exists(run_.path() / kSummary) ? std::optional(data::read_file(run_.path() / kSummary))
                                         : std::nullopt;
  const OpenFolder model(run_.model());
  if (has_pushed_) {
    mirror_.look();
  } else {
    look();
    check_is_same_run();
    if (may_be_ahead_ && !steps.empty() && has_newer_checkpoint())
      throw Conflict(
          url() +
          " has a newer checkpoint than this machine; run the command again to go on from that");
    has_pushed_ = true;
  }
  mirror_.push_file(kManifestFile);
  mirror_.push_whole("tokenizer", OpenFolder(run_.tokenizer()));
  mirror_.push_files_in("", {kManifestFile, kSummary});
  mirror_.push_files_in("tensorboard");
  push_best();  // first, since a run that resumes does not come back to its step
  for (const std::int64_t step : steps)
    mirror_.push_whole(CheckpointFolders("checkpoints").path_of(step),
                       OpenFolder(checkpoints.path_of(step)));
  if (keep && !steps.empty()) prune(*keep);
  mirror_.push_whole("model", model);
  mirror_.push_files_in("items");
  if (summary) mirror_.push_text(kSummary, *summary);
}

}  // namespace trainyard
