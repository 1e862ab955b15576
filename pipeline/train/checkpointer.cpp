#include "pipeline/train/checkpointer.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <cmath>

#include "pipeline/checkpoint/state_gatherer.h"
#include "pipeline/distributed/rpc.h"
#include "pipeline/train/divergence.h"

namespace trainyard {

Checkpointer::Checkpointer(const TrainingJob& job, Learner& learner,
                           std::optional<std::int64_t> pinned_step)
    : job_(job),
      learner_(learner),
      pinned_step_(pinned_step),
      best_loss_(stored_best_loss()),
      writer_(*learner.parallel, learner.model, /*prepare=*/*job.config.checkpoint.keep > 0 ||
                                                    job.config.checkpoint.best.has_value()) {
  require_shared_folder();
}

// Now, and not at the first checkpoint.
void Checkpointer::require_shared_folder() const {
  if (writer_.writers() == 1) return;
  distributed::Group& group = learner_.parallel->group();
  const std::string folder =
      group.broadcast(job_.recorder == nullptr ? "" : job_.recorder->folder().string());
  if (group.rank() < writer_.writers()) distributed::require_shared(folder);
}

double Checkpointer::stored_best_loss() const {
  return learner_.parallel->group().min(job_.recorder == nullptr ? INFINITY
                                                                 : job_.recorder->best_loss());
}

// The three metrics that checkpoint.best takes rise and fall together.
bool Checkpointer::is_new_best(const Json& validation_loss) {
  if (!job_.config.checkpoint.best.has_value() || !validation_loss.is_number()) return false;
  if (validation_loss > best_loss_ && std::exchange(is_best_unconfirmed_, false)) {
    const distributed::Scope unhurried =
        learner_.parallel->group().during(distributed::Activity::kUnhurried);
    writer_.wait();
    best_loss_ = stored_best_loss();
  }
  return validation_loss < best_loss_;
}

void Checkpointer::check() {
  if (job_.recorder != nullptr) job_.recorder->check_folder();
  writer_.check();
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
  writer_.start(learner_.state(), destinations.best && destinations.numbered ? 2 : 1,
                [this, record, destinations](const WriteTensors& write) {
                  job_.recorder->save(learner_.model.spec(), write, record, destinations);
                });
  if (destinations.best) {
    best_loss_ = record.validation_loss;
    is_best_unconfirmed_ = true;
  }
  spdlog::debug("step {}: the checkpoint held training up for {:.3f} s", progress.step,
                Seconds(std::chrono::steady_clock::now() - start).count());
  return true;
}

void Checkpointer::save_model() {
  const distributed::Scope unhurried =
      learner_.parallel->group().during(distributed::Activity::kUnhurried);
  const TrainingState state = learner_.state();
  StateGatherer gatherer(*learner_.parallel, state, /*buffers=*/1, /*writers=*/1);
  if (job_.recorder != nullptr) {
    job_.recorder->save_model(
        learner_.model,
        std::bind_front(&StateGatherer::values_of, &gatherer, TrainingState::kWeights),
        [&] { wait(); });
  }
  gatherer.finish();
}

}  // namespace trainyard
