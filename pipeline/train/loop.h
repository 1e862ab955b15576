#pragma once

#include <chrono>

#include "pipeline/run/summary.h"
#include "pipeline/train/checkpointer.h"
#include "pipeline/train/metrics_tracker.h"
#include "pipeline/train/schedule.h"

namespace trainyard {

// Says when to step, log, validate, save and stop, from where `start` stands. All ranks run it, and
// take each decision from numbers that they share.
class TrainingLoop {
 public:
  TrainingLoop(const TrainingJob& job, Learner& learner, const Progress& start);

  // Until the end, where it saves the model, or until a request to stop or divergence. The summary
  // has the train.* metrics, and at the end or a pause the validation.* ones.
  Summary run();

 private:
  using Clock = std::chrono::steady_clock;

  struct Vote {
    int stop_cause = 0;
    bool time_to_save = false;
  };

  void submit_next_step();
  // Waits until at most so many steps are under way, and logs those that have finished.
  void finish_steps(std::size_t in_flight);
  void log(const StepResult& result);
  void save(bool numbered);
  [[nodiscard]] Vote vote() const;
  [[nodiscard]] Json validate() const;
  [[nodiscard]] Json validate_in_full() const;
  [[nodiscard]] Json validation_loss() const {
    return validation_.value("validation.loss", Json());
  }
  [[nodiscard]] bool validates_at(std::int64_t step) const;
  [[nodiscard]] bool saves_at(std::int64_t step) const;
  [[nodiscard]] Summary conclude(int stop_cause) const;

  const TrainingJob& job_;
  Learner& learner_;
  distributed::Group& group_;
  Position submitted_;  // up to Stepper::kStepsAhead beyond the tracker's progress
  Schedule schedule_;
  std::int64_t last_step_;  // of this launch
  MetricsTracker tracker_;
  Checkpointer checkpointer_;

  std::optional<std::string> divergence_;
  Json validation_ = Json::object();  // of the latest submitted step, if it had one
  Clock::time_point saved_at_ = Clock::now();
};

}  // namespace trainyard
