#pragma once

#include <chrono>

#include "pipeline/evaluate/scoring.h"
#include "pipeline/run/console.h"
#include "pipeline/run/stop_request.h"
#include "pipeline/run/summary.h"
#include "pipeline/train/background_writer.h"
#include "pipeline/train/energy_meter.h"
#include "pipeline/train/recorder.h"

namespace trainyard {

struct TrainingJob {
  const Config& config;
  const data::Rows& train;
  const data::Rows& validation;
  const StopRequest& stop;
  const EnergyMeter& energy;
  Recorder* recorder;  // null on all ranks but the leader
};

// Steps, logs, validates and saves, from where `progress` stands. All ranks run it, and take each
// decision from numbers that they share.
class TrainingLoop {
 public:
  TrainingLoop(const TrainingJob& job, Learner& learner, Progress progress);

  // Until the end, a request to stop, or divergence. The summary has the train.* metrics.
  Summary run();

 private:
  using Clock = std::chrono::steady_clock;

  struct Vote {
    int stop_cause = 0;
    bool time_to_save = false;
  };

  void submit_next_step();
  [[nodiscard]] Vote vote() const;
  void record_beyond(std::size_t in_flight);
  void count(const StepResult& result);
  void log(const StepResult& result);
  EnergyMeter::Reading count_energy();
  [[nodiscard]] Score score() const;
  Json validate();
  [[nodiscard]] Summary pause() const;
  // Nothing is written if the latest update has ruined the weights.
  void save(bool on_shelf);
  [[nodiscard]] bool is_new_best() const;
  [[nodiscard]] bool validates_at(std::int64_t step) const;
  [[nodiscard]] bool saves_at(std::int64_t step) const;
  [[nodiscard]] bool weights_are_sound() const;
  [[nodiscard]] bool is_plausible(double loss) const;
  [[nodiscard]] Summary summary(Status status, std::string reason = "") const;

  TrainingJob job_;
  Learner& learner_;
  distributed::Group& group_;
  Progress progress_;   // of the steps whose outcome is known
  Position submitted_;  // up to Stepper::kStepsAhead further
  Schedule schedule_;
  std::int64_t last_step_;  // of this launch
  ProgressBar bar_;

  std::int64_t first_step_;
  Progress at_last_line_;
  double earlier_joules_;  // of the launches before this
  EnergyMeter::Reading energy_at_last_line_;
  std::optional<std::string> divergence_;
  double best_loss_;
  Json validation_loss_;  // of the current step, if it had a validation
  Clock::time_point busy_since_ = Clock::now();
  Clock::time_point saved_at_ = Clock::now();
  BackgroundWriter writer_;
};

}  // namespace trainyard
