#include "pipeline/nightly/nightly_copy.h"

#include <spdlog/spdlog.h>

#include "data/storage/content_hash.h"
#include "pipeline/nightly/entry.h"
#include "pipeline/sweep/sweep_copies.h"
#include "pipeline/sync/run_mirror.h"

namespace trainyard::nightly {
namespace {

namespace fs = std::filesystem;

constexpr const char* kHistory = "history.jsonl";
// The hash of the history when both sides last had the same.
constexpr const char* kAgreed = ".mirrored";

std::string text_if_any(const fs::path& file) {
  return fs::exists(file) ? data::read_file(file) : "";
}

}  // namespace

NightlyCopy::NightlyCopy(const Config& config)
    : config_(config), folder_(config.nightly_dir()), copies_(config, config.nightly_mirror()) {}

NightlyCopy::Ahead NightlyCopy::compare(const Mirror& mirror) const {
  const std::string local = text_if_any(folder_.history());
  const std::string remote = mirror.has(kHistory) ? mirror.read(kHistory) : "";
  const std::string agreed = text_if_any(folder_.path() / kAgreed);
  if (local == remote) return Ahead::kNeither;
  if (remote.empty()) return Ahead::kLocal;
  if (local.empty() || data::hash_text(local) == agreed) return Ahead::kMirror;
  if (data::hash_text(remote) == agreed) return Ahead::kLocal;
  throw Conflict(fmt::format(
      "{}/{} and {} have each got nights that the other lacks; delete the one that is not to count",
      mirror.url(), kHistory, shown(folder_.history())));
}

void NightlyCopy::note_agreement() const {
  data::write_atomically(folder_.path() / kAgreed, data::hash_text(text_if_any(folder_.history())));
}

void NightlyCopy::pull_folder() const {
  Mirror mirror(copies_.url(), folder_.path());
  mirror.look();
  if (!mirror.is_empty() && !mirror.has("nightly.json"))
    throw Conflict(copies_.url() +
                   " holds files, but is no nightly folder; choose an empty place for the mirror");
  const Ahead ahead = compare(mirror);
  if (ahead == Ahead::kLocal) return;
  if (ahead == Ahead::kMirror) spdlog::info("mirror: fetching {}", copies_.url());
  mirror.pull_file("nightly.json");  // first, as it makes the folder ours
  for (const std::string& scores : mirror.folders_in("scores")) {
    for (const std::string& folder : {scores + "/items", scores}) {
      for (const std::string& name : mirror.files_in(folder)) mirror.pull_file(name);
    }
  }
  for (const std::string& name : mirror.files_in("")) {
    if (name != kHistory && (ahead == Ahead::kMirror || !fs::exists(folder_.path() / name)))
      mirror.pull_file(name);
  }
  mirror.pull_file(kHistory);
  note_agreement();
}

void NightlyCopy::pull_models() const {
  const auto is_scored = [&](const fs::path& folder) {
    return std::ranges::any_of(listed_models(config_), [&](const auto& model) {
      return model.second == folder || model.second.parent_path() == folder;
    });
  };
  if (config_.run_mirror().empty()) return;
  if (is_scored(config_.sweep_dir())) {
    const sweep::SweepCopies sweep(config_);
    sweep.restore();
    sweep.gather();
  }
  const RunFolder run(config_.run_dir());
  if (!is_scored(run.path()) || run.is_in_use()) return;
  Copies(config_, config_.run_mirror()).pull_first(run.holds_run(), [&] {
    RunMirror mirror(config_.run_mirror(), run.path());
    if (!mirror.look()) return;
    mirror.check_is_same_run();
    if (!mirror.lead().empty()) mirror.pull(RunMirror::Parts::kAll);
  });
}

void NightlyCopy::restore() const {
  copies_.pull_first(fs::exists(folder_.history()), [&] { pull_folder(); });
  pull_models();
}

// The history last, since a machine that finds it new takes all the rest.
void NightlyCopy::push_folder(const std::optional<std::set<std::string>>& kept_nights) {
  Mirror mirror(copies_.url(), folder_.path(), copies_.mirror_watch());
  mirror.look();
  if (compare(mirror) == Ahead::kMirror)
    throw Conflict(copies_.url() + " has got a night from another machine meanwhile");
  mirror.push_file("nightly.json");
  std::error_code missing;
  for (const fs::directory_entry& scores :
       fs::directory_iterator(folder_.path() / "scores", missing)) {
    const std::string name = "scores/" + scores.path().filename().string();
    mirror.push_files_in(name + "/items");
    mirror.push_files_in(name, {"summary.json"});
    mirror.push_file(name + "/summary.json");  // which says that the others are there
  }
  mirror.push_files_in("", {kHistory, "nightly.json"});
  mirror.push_file(kHistory);
  note_agreement();
  if (!kept_nights) return;
  for (const std::string& name : mirror.folders_in("scores")) {
    if (!fs::exists(folder_.path() / name)) mirror.remove_folder(name);
  }
  for (const fs::path name : mirror.folders_in("runs")) {
    if (!kept_nights->contains(name.filename())) mirror.remove_folder(name);
  }
}

std::optional<std::string> NightlyCopy::push(std::optional<std::set<std::string>> kept_nights) {
  copies_.start(
      [this, kept = std::move(kept_nights)](bool is_last) {
        if (is_last) push_folder(kept);
      },
      {});
  return copies_.finish();
}

}  // namespace trainyard::nightly
