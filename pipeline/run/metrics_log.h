#pragma once

#include <vector>

#include "pipeline/run/tensorboard.h"

namespace trainyard {

// A run's metrics.jsonl and TensorBoard events.
class MetricsLog {
 public:
  // Drops what an earlier launch logged after `last_step`, since those steps will run again.
  MetricsLog(const std::filesystem::path& run_dir, std::int64_t last_step);

  void write(std::int64_t step, const nlohmann::json& metrics);
  // Before a checkpoint, so that a power cut leaves no gap in front of it.
  void sync() { lines_.sync(); }

 private:
  data::File lines_;
  TensorBoardWriter events_;
};

// The whole lines among the last `bytes` of a run's metrics.jsonl, which may be growing.
std::vector<nlohmann::json> read_metrics(const std::filesystem::path& run_dir,
                                         std::uintmax_t bytes = UINTMAX_MAX);

}  // namespace trainyard
