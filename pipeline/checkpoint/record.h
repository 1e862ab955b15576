#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "pipeline/checkpoint/progress.h"

// What a checkpoint folder says about itself.
namespace trainyard {

constexpr const char* kRecordFile = "checkpoint.json";

struct CheckpointRecord {
  Progress progress;
  nlohmann::json identity;         // as in the run's manifest
  nlohmann::json validation_loss;  // null if this step had no validation
  nlohmann::json checksums;        // by file name

  // Adds the checksums of the folder's other files to those of the tensors.
  void write(const std::filesystem::path& folder);
  // Both throw data::DamagedFile.
  static CheckpointRecord read(const std::filesystem::path& folder);
  void verify(const std::filesystem::path& folder) const;

  [[nodiscard]] nlohmann::json weights_checksum() const;
};

bool is_checkpoint(const std::filesystem::path& folder);

}  // namespace trainyard
