#include "pipeline/report/gather.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "pipeline/config/sources.h"
#include "pipeline/run/evaluation_folder.h"
#include "pipeline/run/run_folder.h"
#include "pipeline/run/sweep_folder.h"

namespace trainyard::report {
namespace {

namespace fs = std::filesystem;

RunResult read_trial(const SweepFolder& sweep, const ListedTrial& trial, Detail detail) {
  RunResult result =
      (detail == Detail::kSettings ? read_run : read_progress)(sweep.run_dir(trial.id));
  result.swept = trial.swept;
  result.group = trial.group;
  if (result.is_finished() && !result.evaluated) {
    result.status = "interrupted";
    result.reason = "it has no final scores yet";
  }
  if (fs::exists(sweep.config_file(trial.id))) result.config_file = sweep.config_file(trial.id);
  if (std::string failure = sweep.read_notes(trial.id).failure;
      !failure.empty() && !result.is_finished()) {
    result.status = "failed";
    result.reason = std::move(failure);
  }
  return result;
}

class Gatherer {
 public:
  explicit Gatherer(Detail detail) : detail_(detail) {}

  // False if it is no run, sweep or evaluation.
  bool add(const fs::path& folder) {
    const SweepFolder sweep(folder);
    if (!sweep.holds_sweep() && !is_run(folder) && !is_evaluation(folder)) return false;
    if (!seen_.insert(fs::canonical(folder)).second) return true;
    if (!sweep.holds_sweep()) {
      gathered_.runs.push_back(is_run(folder) ? read_run(folder) : read_evaluation(folder));
      return true;
    }
    if (!std::exchange(gathered_.has_sweep, true)) {
      const SweepFacts facts = sweep.read_facts();
      gathered_.metric = facts.metric;
      gathered_.edges = facts.edges;
    }
    for (const ListedTrial& trial : sweep.read_trials()) merge(read_trial(sweep, trial, detail_));
    return true;
  }

  Gathered finish(std::string title) {
    std::map<std::string, int> uses;
    for (const RunResult& run : gathered_.runs) uses[run.name] += 1;
    for (RunResult& run : gathered_.runs) {
      if (uses[run.name] > 1 && run.swept.is_null()) run.name = shown(run.folder);
    }
    gathered_.title = std::move(title);
    return std::move(gathered_);
  }

 private:
  void merge(RunResult trial) {
    const auto [place, is_new] = places_.try_emplace(trial.name, gathered_.runs.size());
    trial.number = place->second + 1;
    const auto progress = [](const RunResult& run) {
      return std::tuple(run.is_finished(), run.step, run.status != "pending");
    };
    if (is_new) {
      gathered_.runs.push_back(std::move(trial));
    } else if (progress(trial) > progress(gathered_.runs[place->second])) {
      gathered_.runs[place->second] = std::move(trial);
    }
  }

  Detail detail_;
  Gathered gathered_;
  std::set<fs::path> seen_;
  std::map<std::string, std::size_t> places_;  // of trials
};

}  // namespace

Gathered gather(const std::vector<fs::path>& folders, Detail detail) {
  constexpr std::size_t kMostInTitle = 3;
  Gatherer gatherer(detail);
  std::vector<std::string> names;
  for (const fs::path& folder : folders) {
    if (!fs::exists(folder))
      throw std::invalid_argument(shown(folder) + ": does not exist; check the path");
    names.push_back(folder.filename());
    if (gatherer.add(folder)) continue;
    std::error_code no_folder;
    const fs::directory_iterator entries(folder, no_folder);
    bool found = false;
    for (const fs::path& inside : std::set<fs::path>(begin(entries), end(entries)))
      found = gatherer.add(inside) || found;
    if (!found)
      throw std::invalid_argument(
          shown(folder) +
          ": is no run, sweep or evaluation, and holds none; name one, such as runs/NAME");
  }
  return gatherer.finish(names.size() > kMostInTitle
                             ? fmt::format("{} and {} more", names[0], names.size() - 1)
                             : fmt::format("{}", fmt::join(names, ", ")));
}

}  // namespace trainyard::report
