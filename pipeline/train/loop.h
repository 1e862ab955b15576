#pragma once

#include <chrono>

#include "pipeline/run/console.h"
#include "pipeline/run/metrics_log.h"
#include "pipeline/run/run_folder.h"
#include "pipeline/run/stop_request.h"
#include "pipeline/run/summary.h"
#include "pipeline/train/checkpoint.h"
#include "pipeline/train/schedule.h"

namespace trainyard {

struct TrainingJob {
  const Config& config;
  const RunFolder& run;
  const Json& identity;
  const data::Tokenizer& tokenizer;
  const data::TokenStream& train;
  const data::TokenStream& validation;
  const StopRequest& stop;
};

// Steps, logs, validates and saves, from where `progress` stands.
class TrainingLoop {
 public:
  TrainingLoop(const TrainingJob& job, Learner& learner, Progress progress);

  // Until the end, a request to stop, or divergence. The summary has the train.* metrics.
  Summary run();

 private:
  using Clock = std::chrono::steady_clock;

  void submit_next_step();
  void record_beyond(std::size_t in_flight);
  void count(const StepResult& result);
  void log(const StepResult& result);
  Json validate();
  // False, and nothing is written, if the latest update has ruined the weights.
  bool save(const std::filesystem::path& folder);
  void save_on_shelf();
  [[nodiscard]] bool validates_at(std::int64_t step) const;
  [[nodiscard]] bool saves_at(std::int64_t step) const;
  [[nodiscard]] bool weights_are_sound() const;
  [[nodiscard]] bool is_plausible(double loss) const;
  [[nodiscard]] Summary summary(Status status, std::string reason = "") const;

  TrainingJob job_;
  Learner& learner_;
  Progress progress_;   // of the steps whose outcome is known
  Position submitted_;  // up to Stepper::kStepsAhead further
  data::Windows windows_;
  Schedule schedule_;
  CheckpointShelf shelf_;
  MetricsLog metrics_;
  ProgressBar bar_;

  std::int64_t first_step_;
  Progress at_last_line_;
  std::optional<std::string> divergence_;
  std::optional<double> best_loss_;
  Json validation_loss_;  // of the current step, if it had a validation
  Clock::time_point busy_since_ = Clock::now();
  Clock::time_point saved_at_ = Clock::now();
};

}  // namespace trainyard
