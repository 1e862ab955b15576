#pragma once

#include <mutex>
#include <set>

#include "pipeline/run/summary.h"
#include "pipeline/run/sweep_folder.h"
#include "pipeline/sync/copies.h"
#include "pipeline/sync/mirror.h"

namespace trainyard::sweep {

// A sweep's copies in its mirror and in MLflow. A running trial keeps its own, as any run does.
// Parts on other machines may share the mirror, since each writes only its trials and the report.
class SweepCopies {
 public:
  using Ids = std::set<std::string>;

  explicit SweepCopies(const Config& config);

  // Adds a trial that this command may run.
  void adopt(const std::string& id);

  // The results of all trials. One that goes on fetches its checkpoint itself.
  void restore() const;
  void start();
  // What other parts have done meanwhile, and the best trial's model.
  void gather() const;
  // Returns the error if the mirror is incomplete.
  std::optional<std::string> finish(Status status);

 private:
  [[nodiscard]] Ids own() const;
  void pull_results(const Ids& but) const;
  void pull_best_model() const;
  void push(bool is_last);
  void send_to_mlflow();

  const Config& config_;
  SweepFolder folder_;
  mutable std::mutex guard_;
  Ids own_;
  std::optional<Mirror> mirror_;
  std::string pushed_;  // a stamp of the trials' notes
  std::atomic<Status> status_ = Status::kRunning;
  Copies copies_;  // its threads use the members above
};

// Empty if the sweep has no mirror.
std::string mirror_of_trial(const Config& config, const std::string& id);

}  // namespace trainyard::sweep
