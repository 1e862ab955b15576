#include "pipeline/train/metrics_tracker.h"

#include <spdlog/spdlog.h>

#include <cmath>

#include "pipeline/train/divergence.h"

namespace trainyard {
namespace {

constexpr std::int64_t kSetUpSteps = 3;
constexpr double kJoulesPerKwh = 3.6e6;

double tokens_per_second(const Progress& progress) {
  return progress.steady_tokens > 0
             ? static_cast<double>(progress.steady_tokens) / progress.steady_seconds
             : static_cast<double>(progress.tokens) / progress.seconds;
}

}  // namespace

MetricsTracker::MetricsTracker(const TrainingJob& job, const Learner& learner,
                               const Progress& start, std::int64_t total_steps)
    : job_(job),
      learner_(learner),
      total_steps_(total_steps),
      at_launch_(start),
      at_last_line_(start),
      progress_(start),
      bar_("train", static_cast<double>(start.step), static_cast<double>(total_steps)) {}

void MetricsTracker::count(const StepResult& result) {
  const Clock::time_point now = Clock::now();
  const double seconds = Seconds(now - std::exchange(busy_since_, now)).count();
  progress_.step += 1;
  progress_.samples += result.rows;
  progress_.tokens += result.targets;
  progress_.seconds += seconds;
  if (progress_.step > at_launch_.step + kSetUpSteps) {
    progress_.steady_tokens += result.targets;
    progress_.steady_seconds += seconds;
  }
  if (std::isfinite(result.state.loss)) progress_.loss = result.state.loss;
  progress_.skipped_steps += result.state.skipped != 0 ? 1 : 0;
  const bool is_bad = is_bad_step(result.state, learner_.model.spec().vocabulary);
  progress_.bad_steps_in_a_row = is_bad ? progress_.bad_steps_in_a_row + 1 : 0;
  show(result.state);
}

void MetricsTracker::show(const ops::StepState& state) {
  if (state.skipped != 0) {
    spdlog::warn("step {} skipped: its {} is not finite{}", progress_.step,
                 std::isfinite(state.loss) ? "gradient" : "loss",
                 learner_.scalars.scales_loss()
                     ? fmt::format("; the loss scale is now {}", state.loss_scale)
                     : "");
  }
  bar_.update(static_cast<double>(progress_.step),
              fmt::format("step {}/{}  loss {:.3f}  {} tokens/s", progress_.step, total_steps_,
                          state.loss, short_count(tokens_per_second(progress_))));
}

EnergyMeter::Reading MetricsTracker::measure_energy() {
  const EnergyMeter::Reading reading = job_.energy.read();
  progress_.joules = at_launch_.joules + reading.joules;
  return reading;
}

void MetricsTracker::measure_resources() {
  progress_.peak_gib =
      std::max(progress_.peak_gib, peak_bytes(learner_.model.placement().device) / hardware::kGiB);
  measure_energy();
}

Json MetricsTracker::next_line(const StepResult& result) {
  const ops::StepState& state = result.state;
  Json line{{"train.loss", state.loss},
            {"train.lr", result.learning_rate},
            {"train.grad_norm", state.gradient_norm},
            {"train.tokens", progress_.tokens},
            {"train.seconds", progress_.seconds},
            {"train.tokens_per_s", static_cast<double>(progress_.tokens - at_last_line_.tokens) /
                                       (progress_.seconds - at_last_line_.seconds)}};
  if (const EnergyMeter::Reading now = measure_energy(); now.joules > 0) {
    const EnergyMeter::Reading before = std::exchange(energy_at_last_line_, now);
    line["train.power_watts"] = (now.joules - before.joules) / (now.seconds - before.seconds);
    line["train.energy_kwh"] = progress_.joules / kJoulesPerKwh;
  }
  for (const auto& [name, value] : result.metrics) line["train." + name] = value;
  if (learner_.scalars.scales_loss()) line["train.loss_scale"] = state.loss_scale;
  if (state.skipped != 0) line["train.skipped_steps"] = progress_.skipped_steps;
  at_last_line_ = progress_;
  return line;
}

Json MetricsTracker::totals() const {
  Json metrics{
      {"train.loss", progress_.loss},         {"train.tokens", progress_.tokens},
      {"train.seconds", progress_.seconds},   {"train.tokens_per_s", tokens_per_second(progress_)},
      {"train.peak_gib", progress_.peak_gib}, {"train.skipped_steps", progress_.skipped_steps}};
  if (progress_.joules > 0) metrics["train.energy_kwh"] = progress_.joules / kJoulesPerKwh;
  if (job_.train.holds_examples()) {
    metrics.update({{"train.truncated_examples", job_.train.examples_cut_short()},
                    {"train.skipped_examples", job_.train.examples_left_out()}});
  }
  return metrics;
}

}  // namespace trainyard
