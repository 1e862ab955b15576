#pragma once

#include "pipeline/run/summary.h"
#include "pipeline/run/sweep_folder.h"
#include "pipeline/sweep/halving.h"
#include "pipeline/sweep/trials.h"

namespace trainyard::sweep {

// One launch of a trial.
struct Task {
  const Trial* trial;
  std::optional<double> pause_at;  // else to the end
};

// How a combination has done so far. Less is better.
struct Standing {
  std::size_t rungs_left;
  double score;  // the mean of its seeds, at the last rung that it has reached

  auto operator<=>(const Standing&) const = default;
};

// Which trial goes next, and how far. All that it knows comes from the sweep's folder.
class Agenda {
 public:
  enum class State : std::uint8_t { kWaiting, kRunning, kFinished, kDiverged, kFailed, kSetAside };

  Agenda(const Trials& trials, const std::vector<const Trial*>& chosen, bool stops_early);

  void add(const Trial& trial);
  // Empty if nothing can start before some running trial has ended.
  std::optional<Task> take();
  // kSetAside leaves the trial for a later sweep.
  void end(const Task& task, State state, const std::string& failure = "");
  void pause(const Task& task, const Json& metrics);
  // A trial keeps what its first launch was offered, since on a CPU threads decide the last bits.
  int threads_of(const Task& task, int offered);
  // Reads again what another sweep on the same folder may have done. True if the task is still due.
  bool confirm(const Task& task);

  [[nodiscard]] std::vector<const Trial*> in_state(State state) const;
  // Empty while that group has no score, and if it has diverged or failed.
  [[nodiscard]] std::optional<Standing> standing_of(const std::string& group) const;
  // Once nothing is left to take or running: the waiting trials have lost.
  void mark_pruned() const;

 private:
  struct Entry {
    const Trial* trial;
    std::size_t group;
    State state;
    TrialNotes notes;
    bool has_model = false;
    Json final_metrics = Json::object();
  };

  void read(Entry& entry) const;
  [[nodiscard]] std::optional<double> score(const Entry& entry, double rung) const;
  [[nodiscard]] std::optional<double> mean_score(const std::vector<std::size_t>& group,
                                                 double rung) const;
  [[nodiscard]] std::vector<std::size_t> passed_by_group() const;
  Entry& entry_of(const Task& task);

  const Trials& trials_;
  SweepFolder folder_;
  std::vector<double> rungs_;  // shares of a trial's steps
  std::vector<Entry> entries_;
  std::vector<std::vector<std::size_t>> groups_;  // of seeds, as indices into the entries
  std::map<std::string, std::size_t> group_numbers_;
};

}  // namespace trainyard::sweep
