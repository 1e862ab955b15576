#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace trainyard {

enum class Status : std::uint8_t { kRunning, kFinished, kInterrupted, kFailed, kDiverged, kPruned };
std::string name_of(Status status);

constexpr const char* kPausedReason = "paused by train.pause_at";

struct Summary {
  Status status = Status::kRunning;
  std::int64_t step = 0;
  std::string reason;  // for a status other than running and finished
  nlohmann::json metrics = nlohmann::json::object();
  nlohmann::json samples = nlohmann::json::array();  // of {"prompt", "text"}
  nlohmann::json evaluation;  // the settings that it was evaluated with; null until then

  [[nodiscard]] nlohmann::json json() const;
  // As summary.json, and as OpenMetrics in metrics.txt.
  void write(const std::filesystem::path& folder) const;
  // Empty if there is none or it is damaged: all of it can be computed again.
  static std::optional<Summary> read(const std::filesystem::path& folder);
};

}  // namespace trainyard
