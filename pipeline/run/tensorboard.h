#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "data/storage/files.h"

namespace trainyard {

// A new event file in the folder. It tells readers to drop older points from `first_step` on.
class TensorBoardWriter {
 public:
  TensorBoardWriter(const std::filesystem::path& folder, std::int64_t first_step);

  // "train.loss" gets the tag "train/loss", which TensorBoard groups by.
  void write(std::int64_t step, const nlohmann::json& metrics);

 private:
  void write_event(std::int64_t step, const std::string& payload_field);

  data::File file_;
};

}  // namespace trainyard
