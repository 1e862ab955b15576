#include "pipeline/train/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace trainyard {
namespace {

std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

std::int64_t share_of(std::int64_t count, double share) {
  const double exact = share * static_cast<double>(count);
  return std::llround(std::min(exact, static_cast<double>(types::kHuge)));
}

}  // namespace

Schedule::Schedule(const Config& config, Epoch epoch, Position start)
    : batch_size_(*config.train.batch_size),
      shape_(*config.optimizer.schedule),
      peak_(*config.optimizer.lr),
      floor_ratio_(*config.optimizer.min_lr_ratio) {
  const TrainSettings& train = config.train;
  if (train.steps.has_value()) {
    total_steps_ = *train.steps;
    total_samples_ = start.samples + ((total_steps_ - start.step) * batch_size_);
  } else {
    total_samples_ = train.tokens.has_value()
                         ? ceil_div(*train.tokens, epoch.context)
                         : std::max<std::int64_t>(1, share_of(epoch.samples, *train.epochs));
    total_steps_ = start.step + ceil_div(total_samples_ - start.samples, batch_size_);
  }

  const OptimizerSettings& optimizer = config.optimizer;
  warmup_steps_ = optimizer.warmup_steps.value_or(
      start.step > 0 ? start.warmup_steps
                     : share_of(total_steps_, optimizer.warmup_fraction.value_or(0)));
  decay_after_ = warmup_steps_;
  if (shape_ == "wsd") {
    decay_after_ =
        std::max(warmup_steps_, total_steps_ - share_of(total_steps_, *optimizer.decay_fraction));
  }
}

std::int64_t Schedule::rows_after(Position position) const {
  return std::min(batch_size_, total_samples_ - position.samples);
}

double Schedule::learning_rate(std::int64_t step) const {
  if (step <= warmup_steps_)
    return peak_ * static_cast<double>(step) / static_cast<double>(warmup_steps_);
  if (step <= decay_after_ || shape_ == "constant") return peak_;
  const double progress =
      static_cast<double>(step - decay_after_) / static_cast<double>(total_steps_ - decay_after_);
  const double left =
      shape_ == "cosine" ? (1 + std::cos(std::numbers::pi * progress)) / 2 : 1 - progress;
  return peak_ * (floor_ratio_ + ((1 - floor_ratio_) * left));
}

std::optional<std::int64_t> Schedule::last_step_before_decay() const {
  return shape_ == "wsd" ? std::optional(decay_after_) : std::nullopt;
}

void check_ends_after(const Schedule& schedule, Position source, const Config& config) {
  if (schedule.total_steps() > source.step) return;
  config.train.from.refuse("is at step " + std::to_string(source.step) +
                           " already, and the length counts from step 0; raise train.steps, "
                           "train.epochs or train.tokens");
}

}  // namespace trainyard
