#pragma once

#include <filesystem>

#include "pipeline/run/summary.h"
#include "pipeline/sync/mlflow_client.h"

namespace trainyard {

// A run folder's copy in MLflow. What has been sent is asked of the server, so another machine can
// go on with it.
class MlflowRun {
 public:
  MlflowRun(MlflowClient& client, std::filesystem::path folder)
      : client_(client), folder_(std::move(folder)) {}

  // The settings and the steps that the server lacks.
  void send_progress();
  // Those, and then the summary and the status.
  void send_all();

 private:
  void connect();
  void send_settings(const Json& known);
  void send_lines();
  void send_summary(const Summary& summary);
  void log_batch(const char* kind, const Json& items) const;

  MlflowClient& client_;
  std::filesystem::path folder_;
  std::string run_id_;  // empty until the server has been asked, and after a failure
  std::string status_;  // there
  Json latest_;         // its metrics' values, by name
  std::int64_t start_milliseconds_ = 0;
  std::int64_t last_step_ = 0;
  std::streamoff bytes_read_ = 0;  // of metrics.jsonl
};

// Sets the status of the run under which a sweep's trials nest.
void send_sweep_status(MlflowClient& client, const std::filesystem::path& sweep, Status status);

}  // namespace trainyard
