#include "pipeline/train/checkpointer.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <cmath>

#include "pipeline/train/divergence.h"

namespace trainyard {

Checkpointer::Checkpointer(const TrainingJob& job, Learner& learner,
                           std::optional<std::int64_t> pinned_step)
    : job_(job),
      learner_(learner),
      pinned_step_(pinned_step),
      best_loss_(learner.parallel.group().min(job.recorder == nullptr ? INFINITY
                                                                      : job.recorder->best_loss())),
      writer_(learner.parallel, /*prepare=*/*job.config.checkpoint.keep > 0 ||
                                    job.config.checkpoint.best.has_value()) {}

// The three metrics that checkpoint.best takes rise and fall together.
bool Checkpointer::is_new_best(const Json& validation_loss) const {
  return job_.config.checkpoint.best.has_value() && validation_loss.is_number() &&
         validation_loss.get<double>() < best_loss_;
}

bool Checkpointer::save(const CheckpointRecord& record, bool numbered) {
  const auto start = std::chrono::steady_clock::now();
  const Progress& progress = record.progress;
  if (!weights_are_sound(job_, learner_, progress.samples)) {
    spdlog::log(progress.bad_steps_in_a_row == 0 ? spdlog::level::warn : spdlog::level::debug,
                "step {}: not saved, since the weights have blown up", progress.step);
    return false;
  }
  const Destinations destinations{.best = is_new_best(record.validation_loss),
                                  .numbered = numbered && *job_.config.checkpoint.keep > 0,
                                  .pinned_step = pinned_step_};
  if (!destinations.best && !destinations.numbered) return true;
  writer_.start(learner_.state(), [this, record, destinations](const TrainingState& state) {
    job_.recorder->save(learner_.model, state, record, destinations);
  });
  if (destinations.best) best_loss_ = record.validation_loss;
  spdlog::debug("step {}: the checkpoint held training up for {:.3f} s", progress.step,
                Seconds(std::chrono::steady_clock::now() - start).count());
  return true;
}

}  // namespace trainyard
