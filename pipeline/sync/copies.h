#pragma once

#include <optional>

#include "pipeline/config/config.h"
#include "pipeline/sync/background_sync.h"
#include "pipeline/sync/mlflow_client.h"

namespace trainyard {

// The two background jobs that a run or a sweep may have, and how long its end waits for each.
class Copies {
 public:
  // Refuses tracking.mlflow without a server. `url` is empty for no mirror.
  Copies(const Config& config, std::string url);

  [[nodiscard]] const std::string& url() const { return url_; }
  [[nodiscard]] remote::Watch* mirror_watch() { return &mirror_watch_; }
  // Null without tracking.
  [[nodiscard]] MlflowClient* mlflow() { return mlflow_ ? &*mlflow_ : nullptr; }

  // If the command `can_go_on` without it, an outage is a warning. Else `pull` is tried for
  // run.timeout, and then it is an error.
  void pull_first(bool can_go_on, const std::function<void()>& pull) const;

  // Each round runs only if the config asks for that copy.
  void start(BackgroundSync::Round to_mirror, BackgroundSync::Round to_mlflow);
  [[nodiscard]] bool has_started() const { return has_started_; }
  // Returns the error if the mirror is incomplete. MLflow's is only a warning.
  std::optional<std::string> finish(bool is_in_a_hurry = false);

 private:
  const Config& config_;
  std::string url_;
  remote::Watch mirror_watch_;
  remote::Watch mlflow_watch_;
  std::optional<MlflowClient> mlflow_;
  std::atomic<bool> has_started_ = false;
  std::optional<BackgroundSync> to_mirror_;
  std::optional<BackgroundSync> to_mlflow_;
};

}  // namespace trainyard
