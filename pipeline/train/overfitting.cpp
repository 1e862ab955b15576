#include "pipeline/train/overfitting.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "pipeline/run/metrics_log.h"

namespace trainyard {

void warn_of_many_epochs(const Config& config, double epochs) {
  constexpr double kMany = 10;
  if (epochs < kMany || config.train.epochs.has_value()) return;
  spdlog::warn(
      "this run passes {:.0f} times over its text, and may overfit; add text, or give "
      "the length in train.epochs",
      epochs);
}

void warn_of_risen_validation_loss(const std::filesystem::path& run_dir) {
  constexpr double kBeyondNoise = 1.05;
  static constexpr const char* kLoss = "validation.loss";
  std::vector<Json> lines = read_metrics(run_dir);
  std::erase_if(lines, [](const Json& line) { return !line.value(kLoss, Json()).is_number(); });
  if (lines.empty()) return;
  const auto loss = [](const Json& line) { return line[kLoss].get<double>(); };
  const Json& best = *std::ranges::min_element(lines, {}, loss);
  if (loss(lines.back()) <= kBeyondNoise * loss(best)) return;
  spdlog::warn(
      "the validation loss was lowest at step {}, with {:.3f}, and ended at {:.3f}; train for "
      "fewer steps, add text, or keep that step's model with checkpoint.best",
      best.value("step", 0), loss(best), loss(lines.back()));
}

}  // namespace trainyard
