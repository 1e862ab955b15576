#include "pipeline/sweep/agenda.h"

#include <fmt/format.h>

#include <cmath>

#include "pipeline/report/ranking.h"
#include "pipeline/stages/plan.h"

namespace trainyard::sweep {
namespace {

std::string key_of(double rung) { return fmt::format("{:.6g}", rung); }

}  // namespace

Agenda::Agenda(const Trials& trials, const std::vector<const Trial*>& chosen, bool stops_early)
    : trials_(trials), folder_(trials.base().sweep_dir()) {
  const SweepSettings& sweep = trials.base().sweep;
  for (std::int64_t left = stops_early ? *sweep.rungs : 0; left > 0; --left) {
    rungs_.push_back(std::pow(*sweep.reduction, -left));
  }
  std::map<std::string, std::size_t> groups;
  for (const Trial* trial : chosen) {
    const std::size_t group = groups.try_emplace(trial->group, groups.size()).first->second;
    read(entries_.emplace_back(Entry{trial, group}));
  }
  groups_ = groups.size();
}

void Agenda::read(Entry& entry) const {
  entry.notes = folder_.read_notes(entry.trial->id);
  entry.state = State::kWaiting;
  const std::optional<Summary> summary = Summary::read(folder_.run_dir(entry.trial->id));
  if (summary && summary->status == Status::kDiverged) entry.state = State::kDiverged;
  if (summary && summary->status == Status::kFinished &&
      is_evaluated(trials_.config_of(*entry.trial), *summary)) {
    entry.state = State::kFinished;
  }
}

std::optional<double> Agenda::score(const Entry& entry, double rung) const {
  const auto noted = entry.notes.rungs.find(key_of(rung));
  const bool has_ended = entry.state == State::kFinished || entry.state == State::kDiverged ||
                         entry.state == State::kFailed;
  if (noted == entry.notes.rungs.end() && !has_ended) return std::nullopt;
  return report::lower_is_better(*trials_.base().sweep.metric,
                                 noted == entry.notes.rungs.end() ? Json() : *noted);
}

std::vector<std::size_t> Agenda::passed_by_group() const {
  std::vector<RungScores> means(groups_, RungScores(rungs_.size(), 0.0));
  std::vector<double> sizes(groups_, 0);
  // A trial that ran to its end without pausing has no scores to compete with.
  const auto competes = [](const Entry& entry) {
    return entry.state != State::kFinished || !entry.notes.rungs.empty();
  };
  for (const Entry& entry : entries_) sizes[entry.group] += competes(entry) ? 1 : 0;
  for (const Entry& entry : entries_) {
    for (std::size_t rung = 0; rung < rungs_.size(); ++rung) {
      std::optional<double>& mean = means[entry.group][rung];
      if (sizes[entry.group] == 0) mean = INFINITY;
      if (!competes(entry)) continue;
      const std::optional<double> own = score(entry, rungs_[rung]);
      mean = mean && own ? std::optional(*mean + (*own / sizes[entry.group])) : std::nullopt;
    }
  }
  return rungs_passed(means, *trials_.base().sweep.reduction);
}

std::optional<Task> Agenda::take() {
  const std::vector<std::size_t> passed = passed_by_group();
  // Lower rungs first, as their scores decide about the rest.
  for (std::size_t rung = 0; rung <= rungs_.size(); ++rung) {
    const std::optional<double> pause_at =
        rung < rungs_.size() ? std::optional(rungs_[rung]) : std::nullopt;
    for (Entry& entry : entries_) {
      if (entry.state != State::kWaiting || passed[entry.group] < rung ||
          (pause_at && score(entry, *pause_at)))
        continue;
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
  if (state != State::kSetAside && std::exchange(entry.notes.failure, failure) != failure) {
    folder_.write_notes(task.trial->id, entry.notes);
  }
}

void Agenda::pause(const Task& task, const Json& metrics) {
  Entry& entry = entry_of(task);
  entry.state = State::kWaiting;
  entry.notes.rungs[key_of(task.pause_at.value())] =
      metrics.value(*trials_.base().sweep.metric, Json());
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
