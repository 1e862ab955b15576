#include "pipeline/sync/copies.h"

#include <spdlog/spdlog.h>

namespace trainyard {

using namespace std::chrono_literals;

Copies::Copies(const Config& config, std::string url) : config_(config), url_(std::move(url)) {
  if (*config.tracking.mlflow) mlflow_.emplace(config.tracking.mlflow, mlflow_watch_);
}

void Copies::pull_first(bool can_go_on, const std::function<void()>& pull) const {
  if (url_.empty()) return;
  try {
    if (!can_go_on) return insist("the mirror " + url_, *config_.run.timeout, pull);
    pull();
  } catch (const remote::NetworkFailure& failure) {
    spdlog::warn("the mirror {} is out of reach ({}); going on from what this machine has", url_,
                 failure.what());
  } catch (const remote::Refusal& refusal) {
    (config_.run.mirror.has_value() ? config_.run.mirror : config_.nightly.mirror)
        .refuse(refusal.what());
  }
}

void Copies::start(BackgroundSync::Round to_mirror, BackgroundSync::Round to_mlflow) {
  if (!url_.empty()) to_mirror_.emplace("mirror", 200ms, mirror_watch_, std::move(to_mirror));
  if (mlflow_ && to_mlflow) to_mlflow_.emplace("MLflow", 2s, mlflow_watch_, std::move(to_mlflow));
  has_started_ = true;
}

std::optional<std::string> Copies::finish(bool is_in_a_hurry) {
  constexpr Seconds kShortWait = 10s;
  if (!has_started_) return std::nullopt;
  const Seconds patience =
      is_in_a_hurry ? std::min(kShortWait, *config_.run.timeout) : *config_.run.timeout;
  const std::optional<std::string> failure =
      to_mirror_ ? to_mirror_->finish(patience, patience) : std::nullopt;
  if (const auto missed = to_mlflow_ ? to_mlflow_->finish(0s, kShortWait) : std::nullopt)
    spdlog::warn("MLflow is not up to date: {}. The same command sends the rest", *missed);
  if (!failure) return std::nullopt;
  return fmt::format(
      "the copy at {} is incomplete: {}. Nothing is lost on this machine, where the same command "
      "completes the copy",
      url_, *failure);
}

}  // namespace trainyard
