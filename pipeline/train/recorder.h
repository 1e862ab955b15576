#pragma once

#include "pipeline/checkpoint/checkpoint.h"
#include "pipeline/config/config.h"
#include "pipeline/run/metrics_log.h"
#include "pipeline/run/run_folder.h"

namespace trainyard {

// Where one checkpoint goes.
struct Destinations {
  bool best = false;
  bool numbered = false;                    // under checkpoints/
  std::optional<std::int64_t> pinned_step;  // its numbered checkpoint is never rotated away
};

// What training leaves in the run folder. Only rank 0 has one.
class Recorder {
 public:
  // Training starts after `step`.
  Recorder(const Config& config, const RunFolder& run, const Json& identity, Companions companions,
           std::int64_t step);

  void keep_reference(Json reference) { companions_.reference = std::move(reference); }
  void log(std::int64_t step, const Json& metrics) { metrics_.write(step, metrics); }
  [[nodiscard]] const std::filesystem::path& folder() const { return run_.path(); }
  // Throws if the run folder has been moved or deleted.
  void check_folder() const { run_.check_is_in_place(); }
  // It may run on another thread than log().
  void save(const models::ModelSpec& spec, const WriteTensors& write, CheckpointRecord record,
            const Destinations& destinations);
  // Writes model/ while the last checkpoint is still being written. That must be whole before
  // model/ appears, and is the first to get the disk's space.
  void save_model(const models::LanguageModel& model, const models::ValuesOf& weights,
                  const std::function<void()>& wait_for_checkpoint) const;
  // Of best/; infinite if there is none.
  [[nodiscard]] double best_loss() const;

 private:
  const Config& config_;
  const RunFolder& run_;
  const Json& identity_;
  Companions companions_;
  MetricsLog metrics_;
};

}  // namespace trainyard
