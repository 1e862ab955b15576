#include "pipeline/sweep/sweep_copies.h"

#include <spdlog/spdlog.h>

#include "pipeline/report/ranking.h"
#include "pipeline/sync/mlflow_run.h"
#include "pipeline/sync/run_mirror.h"

namespace trainyard::sweep {
namespace {

namespace fs = std::filesystem;

constexpr std::array kIndexFiles{"sweep.json", "trials.json", kProposalsFile};
constexpr std::array kLaunchFiles{".json", ".toml", ".log"};

std::string summary_of(const std::string& id) { return "trials/" + id + "/summary.json"; }

}  // namespace

std::string mirror_of_trial(const Config& config, const std::string& id) {
  return config.sweep_mirror().empty() ? "" : config.sweep_mirror() + "/trials/" + id;
}

SweepCopies::SweepCopies(const Config& config)
    : config_(config), folder_(config.sweep_dir()), copies_(config, config.sweep_mirror()) {}

void SweepCopies::adopt(const std::string& id) {
  const std::scoped_lock lock(guard_);
  own_.insert(id);
}

SweepCopies::Ids SweepCopies::own() const {
  const std::scoped_lock lock(guard_);
  return own_;
}

// A trial with weights on this machine compares them with the mirror's when it is launched.
void SweepCopies::pull_results(const Ids& but) const {
  Mirror mirror(copies_.url(), folder_.path());
  mirror.look();
  if (!mirror.has(kIndexFiles[0])) return;
  for (const char* name : kIndexFiles) {
    if (!fs::exists(folder_.path() / name)) mirror.pull_file(name);
  }
  // The list only grows, so the longer one is the newer.
  if (mirror.has(kProposalsFile) &&
      mirror.read(kProposalsFile).size() > fs::file_size(folder_.path() / kProposalsFile))
    mirror.pull_file(kProposalsFile);
  fs::create_directory(folder_.path() / "launches");
  for (const fs::path name : mirror.folders_in("trials")) {
    const std::string id = name.filename();
    const RunFolder run(folder_.run_dir(id));
    if (but.contains(id) || fs::exists(run.model()) ||
        !data::FileLock(folder_.lock_file(id)).try_lock())
      continue;
    RunMirror trial(mirror_of_trial(config_, id), run.path());
    if (!mirror.is_current(summary_of(id)) && trial.look()) {
      trial.check_is_same_run();
      if (fs::exists(run.checkpoints()) && trial.lead().empty()) continue;
      trial.pull(fs::exists(run.checkpoints()) ? RunMirror::Parts::kAll
                                               : RunMirror::Parts::kResults);
    } else if (fs::exists(run.checkpoints())) {
      continue;
    }
    for (const char* ending : kLaunchFiles) mirror.pull_file("launches/" + id + ending);
  }
}

void SweepCopies::pull_best_model() const {
  if (!folder_.holds_sweep()) return;
  const report::Ranking ranking(report::gather({folder_.path()}));
  if (ranking.best() == nullptr) return;
  RunMirror trial(mirror_of_trial(config_, ranking.best()->name), ranking.best()->folder);
  if (trial.look() && !trial.lead().empty()) trial.pull(RunMirror::Parts::kAll);
}

void SweepCopies::restore() const {
  copies_.pull_first(folder_.holds_sweep(), [&] { pull_results({}); });
}

void SweepCopies::gather() const {
  copies_.pull_first(/*can_go_on=*/true, [&] {
    pull_results(own());
    pull_best_model();
  });
}

void SweepCopies::push(bool is_last) {
  std::string stamp = "notes:";
  for (const std::string& id : own()) {
    std::error_code missing;
    stamp +=
        std::to_string(fs::last_write_time(folder_.path() / "launches" / (id + ".json"), missing)
                           .time_since_epoch()
                           .count());
  }
  if (!is_last && stamp == pushed_) return;
  Mirror& mirror = mirror_.value();
  mirror.look();
  for (const char* name : kIndexFiles) mirror.push_file(name);
  for (const std::string& id : own()) {
    for (const char* ending : kLaunchFiles) mirror.push_file("launches/" + id + ending);
    // One that was pruned, or that ended during an outage.
    const RunFolder run(folder_.run_dir(id));
    if (is_last && run.holds_run() && !run.is_in_use() && !mirror.is_current(summary_of(id)))
      RunMirror(mirror_of_trial(config_, id), run.path(), copies_.mirror_watch())
          .push(std::nullopt);
  }
  if (is_last) mirror.push_files_in("", {kIndexFiles.begin(), kIndexFiles.end()});
  pushed_ = stamp;
}

void SweepCopies::send_to_mlflow() {
  for (const std::string& id : own()) {
    const RunFolder run(folder_.run_dir(id));
    if (run.holds_run() && !run.is_in_use()) MlflowRun(*copies_.mlflow(), run.path()).send_all();
  }
  send_sweep_status(*copies_.mlflow(), folder_.path(), status_);
}

void SweepCopies::start() {
  if (!copies_.url().empty())
    mirror_.emplace(copies_.url(), folder_.path(), copies_.mirror_watch());
  copies_.start([this](bool is_last) { push(is_last); },
                [this, has_begun = false](bool is_last) mutable {
                  if (is_last) return send_to_mlflow();
                  if (!has_begun)
                    send_sweep_status(*copies_.mlflow(), folder_.path(), Status::kRunning);
                  has_begun = true;
                });
}

std::optional<std::string> SweepCopies::finish(Status status) {
  status_ = status;
  return copies_.finish();
}

}  // namespace trainyard::sweep
