#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "pipeline/checkpoint/record.h"

namespace trainyard {

// The step-NNNNNN folders under a run's checkpoints/.
class CheckpointFolders {
 public:
  explicit CheckpointFolders(std::filesystem::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] std::filesystem::path path_of(std::int64_t step) const;
  [[nodiscard]] std::vector<std::int64_t> steps_newest_first() const;
  [[nodiscard]] std::optional<std::filesystem::path> newest() const;
  [[nodiscard]] std::optional<std::filesystem::path> before(
      const std::filesystem::path& checkpoint) const;
  // Renames newer ones that fail their checksums to <name>.damaged, with a warning.
  [[nodiscard]] std::optional<std::filesystem::path> newest_intact() const;
  // One that is being read stays until the next time.
  void remove_old(std::int64_t keep, std::optional<std::int64_t> pinned_step) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace trainyard
