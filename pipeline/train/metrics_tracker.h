#pragma once

#include <chrono>

#include "pipeline/run/console.h"
#include "pipeline/train/job.h"
#include "pipeline/train/learner.h"

namespace trainyard {

// Counts the finished steps, and turns the counts into the progress bar and the train.* metrics.
// All ranks make the same calls, since the energy is summed over them.
class MetricsTracker {
 public:
  MetricsTracker(const TrainingJob& job, const Learner& learner, const Progress& start,
                 std::int64_t total_steps);

  void count(const StepResult& result);
  // So that the time since the latest step, as for validation, is not taken for training's.
  void restart_clock() { busy_since_ = Clock::now(); }
  // Brings the peak memory and the energy up to date.
  void measure_resources();

  [[nodiscard]] const Progress& progress() const { return progress_; }
  // For metrics.jsonl. Its rates are over the time since the line before.
  Json next_line(const StepResult& result);
  // For the summary.
  [[nodiscard]] Json totals() const;

 private:
  using Clock = std::chrono::steady_clock;

  void show(const ops::StepState& state);
  EnergyMeter::Reading measure_energy();

  const TrainingJob& job_;
  const Learner& learner_;
  std::int64_t total_steps_;
  Progress at_launch_;
  Progress at_last_line_;
  Progress progress_;
  EnergyMeter::Reading energy_at_last_line_;
  Clock::time_point busy_since_ = Clock::now();
  ProgressBar bar_;
};

}  // namespace trainyard
