#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "pipeline/train/schedule.h"

// What a checkpoint folder says about itself, and the folder of a run's checkpoints.
namespace trainyard {

constexpr const char* kRecordFile = "checkpoint.json";

// A run's counters.
struct Progress {
  std::int64_t step = 0;
  std::int64_t samples = 0;
  std::int64_t warmup_steps = 0;
  std::int64_t source_step = 0;  // where train.from has started the run
  std::int64_t tokens = 0;
  std::int64_t skipped_steps = 0;
  std::int64_t bad_steps_in_a_row = 0;
  double loss = 0;     // of the latest step that had a finite one
  double seconds = 0;  // in steps: without validation and checkpoints
  // The same without each launch's first steps, which set kernels and graphs up.
  std::int64_t steady_tokens = 0;
  double steady_seconds = 0;
  double peak_gib = 0;  // of the leader, over all launches: tensors on a GPU, else the process
  double joules = 0;    // that the GPUs have drawn

  [[nodiscard]] Position position() const { return {step, samples, warmup_steps}; }
};

struct CheckpointRecord {
  Progress progress;
  nlohmann::json identity;         // as in the run's manifest
  nlohmann::json validation_loss;  // null if this step had no validation
  nlohmann::json checksums;        // by file name

  // Adds the checksums of the folder's files.
  void write(const std::filesystem::path& folder);
  // Both throw data::DamagedFile.
  static CheckpointRecord read(const std::filesystem::path& folder);
  void verify(const std::filesystem::path& folder) const;
};

bool is_checkpoint(const std::filesystem::path& folder);

class CheckpointShelf {
 public:
  explicit CheckpointShelf(std::filesystem::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] std::filesystem::path place_of(std::int64_t step) const;
  [[nodiscard]] std::optional<std::filesystem::path> newest() const;
  [[nodiscard]] std::optional<std::filesystem::path> before(
      const std::filesystem::path& checkpoint) const;
  // Renames newer ones that fail their checksums to <name>.damaged, with a warning.
  [[nodiscard]] std::optional<std::filesystem::path> newest_whole() const;
  // One that is being read stays until the next time.
  void remove_old(std::int64_t keep, std::optional<std::int64_t> pinned_step) const;

 private:
  [[nodiscard]] std::vector<std::int64_t> steps_newest_first() const;

  std::filesystem::path folder_;
};

}  // namespace trainyard
