#pragma once

#include "pipeline/sync/copies.h"
#include "pipeline/sync/mlflow_run.h"
#include "pipeline/sync/run_mirror.h"

namespace trainyard {

// A run's copies in run.mirror and in MLflow, for the time of one command.
class RunCopies {
 public:
  explicit RunCopies(const Config& config);

  // What restore() would fetch: a URL, or nothing.
  [[nodiscard]] std::string plan(bool restart) const;
  // Fetches the run if the mirror is ahead of this machine.
  void restore(bool restart);
  // Once this process holds the run folder, and has dropped the steps that it will repeat.
  void start();
  // Returns the error if the mirror is incomplete. It also covers a run that had nothing to do.
  std::optional<std::string> finish();
  // When the process is about to end by an error. Any thread may call it.
  void finish_in_a_hurry();

 private:
  void with_mirror(bool restart, const std::function<void(RunMirror&)>& use) const;

  const Config& config_;
  RunFolder run_;
  std::optional<RunMirror> mirror_;
  std::optional<MlflowRun> mlflow_;
  bool has_compared_ = false;
  std::string pushed_;  // the local folder's stamp
  Copies copies_;       // its threads use the members above
};

}  // namespace trainyard
