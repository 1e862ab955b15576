#include "pipeline/sweep/agenda.h"

#include <fmt/format.h>

#include <cmath>

#include "pipeline/hardware/host.h"
#include "pipeline/report/ranking.h"
#include "pipeline/stages/plan.h"

namespace trainyard::sweep {
namespace {

constexpr double kEnd = 1;  // as a rung

std::string key_of(double rung) { return fmt::format("{:.6g}", rung); }

}  // namespace

Agenda::Agenda(const Trials& trials, const std::vector<const Trial*>& chosen, bool stops_early)
    : trials_(trials), folder_(trials.base().sweep_dir()) {
  const SweepSettings& sweep = trials.base().sweep;
  for (std::int64_t left = stops_early ? *sweep.rungs : 0; left > 0; --left) {
    rungs_.push_back(std::pow(*sweep.reduction, -left));
  }
  for (const Trial* trial : chosen) add(*trial);
}

void Agenda::add(const Trial& trial) {
  const std::size_t group = group_numbers_.try_emplace(trial.group, groups_.size()).first->second;
  groups_.resize(group_numbers_.size());
  groups_[group].push_back(entries_.size());
  Entry& entry = entries_.emplace_back();
  entry.trial = &trial;
  entry.group = group;
  read(entry);
}

void Agenda::read(Entry& entry) const {
  entry.notes = folder_.read_notes(entry.trial->id);
  entry.state = State::kWaiting;
  entry.has_model = std::filesystem::exists(RunFolder(folder_.run_dir(entry.trial->id)).model());
  const std::optional<Summary> summary = Summary::read(folder_.run_dir(entry.trial->id));
  if (summary && summary->status == Status::kDiverged) entry.state = State::kDiverged;
  if (summary && summary->status == Status::kFinished &&
      is_evaluated(trials_.config_of(*entry.trial), *summary)) {
    entry.state = State::kFinished;
    entry.has_model = true;  // if only in the mirror
    entry.final_metrics = summary->metrics;
  }
}

std::optional<double> Agenda::score(const Entry& entry, double rung) const {
  const std::string metric = *trials_.base().sweep.metric;
  if (rung == kEnd && entry.state == State::kFinished)
    return report::lower_is_better(metric, entry.final_metrics.value(metric, Json()));
  const auto noted = entry.notes.rungs.find(key_of(rung));
  if (noted != entry.notes.rungs.end() && noted->contains(metric))
    return report::lower_is_better(metric, noted->at(metric));
  if (entry.state == State::kDiverged) return INFINITY;
  return std::nullopt;
}

std::optional<double> Agenda::mean_score(const std::vector<std::size_t>& group, double rung) const {
  double sum = 0;
  double count = 0;
  for (const std::size_t index : group) {
    const std::optional<double> own = score(entries_[index], rung);
    // One that has crashed, or ran to its end without pausing here, says nothing about the rest.
    if (!own &&
        ((entries_[index].has_model && rung != kEnd) || entries_[index].state == State::kFailed))
      continue;
    if (!own) return std::nullopt;
    sum += *own;
    count += 1;
  }
  return count > 0 ? sum / count : INFINITY;
}

std::vector<std::size_t> Agenda::passed_by_group() const {
  std::vector<RungScores> means;
  for (const std::vector<std::size_t>& group : groups_) {
    RungScores& scores = means.emplace_back();
    for (const double rung : rungs_) scores.push_back(mean_score(group, rung));
  }
  return rungs_passed(means, *trials_.base().sweep.reduction);
}

std::optional<Standing> Agenda::standing_of(const std::string& group) const {
  for (std::size_t left = 0; left <= rungs_.size(); ++left) {
    const double rung = left == 0 ? kEnd : rungs_[rungs_.size() - left];
    const std::optional<double> mean = mean_score(groups_[group_numbers_.at(group)], rung);
    if (mean) return std::isfinite(*mean) ? std::optional(Standing{left, *mean}) : std::nullopt;
  }
  return std::nullopt;
}

std::optional<Task> Agenda::take() {
  const std::vector<std::size_t> passed = passed_by_group();
  // Lower rungs first, as their scores decide about the rest.
  for (std::size_t rung = 0; rung <= rungs_.size(); ++rung) {
    const std::optional<double> pause_at =
        rung < rungs_.size() ? std::optional(rungs_[rung]) : std::nullopt;
    for (Entry& entry : entries_) {
      if (entry.state != State::kWaiting) continue;
      // One that has been trained lacks only its summary or its scores.
      const bool is_due =
          entry.has_model ? !pause_at
                          : passed[entry.group] >= rung && !(pause_at && score(entry, *pause_at));
      if (!is_due) continue;
      entry.state = State::kRunning;
      return Task{entry.trial, pause_at};
    }
  }
  return std::nullopt;
}

bool Agenda::confirm(const Task& task) {
  Entry& entry = entry_of(task);
  read(entry);
  if (entry.state != State::kWaiting || (task.pause_at && score(entry, *task.pause_at)))
    return false;
  end(task, State::kRunning);
  return true;
}

void Agenda::end(const Task& task, State state, const std::string& failure) {
  Entry& entry = entry_of(task);
  entry.state = state;
  if (state == State::kFinished) {
    entry.has_model = true;
    entry.final_metrics =
        Summary::read(folder_.run_dir(task.trial->id)).value_or(Summary{}).metrics;
  }
  if (state != State::kSetAside && std::exchange(entry.notes.failure, failure) != failure) {
    folder_.write_notes(task.trial->id, entry.notes);
  }
}

int Agenda::threads_of(const Task& task, int offered) {
  TrialNotes& notes = entry_of(task).notes;
  if (notes.threads < 1 || notes.threads > hardware::default_threads()) {
    notes.threads = offered;
    folder_.write_notes(task.trial->id, notes);
  }
  return notes.threads;
}

void Agenda::pause(const Task& task, const Json& metrics) {
  Entry& entry = entry_of(task);
  entry.state = State::kWaiting;
  entry.notes.rungs[key_of(task.pause_at.value())] = metrics;
  folder_.write_notes(task.trial->id, entry.notes);
}

std::vector<const Trial*> Agenda::in_state(State state) const {
  std::vector<const Trial*> trials;
  for (const Entry& entry : entries_) {
    if (entry.state == state) trials.push_back(entry.trial);
  }
  return trials;
}

void Agenda::mark_pruned() const {
  for (const Trial* trial : in_state(State::kWaiting)) {
    std::optional<Summary> summary = Summary::read(folder_.run_dir(trial->id));
    if (!summary || summary->status != Status::kInterrupted) continue;
    summary->status = Status::kPruned;
    summary->reason = fmt::format("not among the best at step {}", summary->step);
    summary->write(folder_.run_dir(trial->id));
  }
}

Agenda::Entry& Agenda::entry_of(const Task& task) {
  return *std::ranges::find(entries_, task.trial, &Entry::trial);
}

}  // namespace trainyard::sweep
