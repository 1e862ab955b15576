#pragma once

#include "pipeline/checkpoint/state_writer.h"
#include "pipeline/train/job.h"
#include "pipeline/train/learner.h"

namespace trainyard {

// Saves a run's checkpoints while it trains on. All ranks make the same calls.
class Checkpointer {
 public:
  // The checkpoint of `pinned_step` is never rotated away.
  Checkpointer(const TrainingJob& job, Learner& learner, std::optional<std::int64_t> pinned_step);

  // Whether a step with this validation loss, which may be null, belongs in best/.
  [[nodiscard]] bool is_new_best(const Json& validation_loss);
  // Into best/ if it belongs there, and with `numbered` under checkpoints/. Returns false, and
  // writes nothing, if the latest update has ruined the weights.
  [[nodiscard]] bool save(const CheckpointRecord& record, bool numbered);

  // The final weights, into model/.
  void save_model();

  // Both throw the error of a write that has failed.
  void check();
  void wait() { writer_.wait(); }

 private:
  void require_shared_folder() const;
  [[nodiscard]] double stored_best_loss() const;

  const TrainingJob& job_;
  const Learner& learner_;
  std::optional<std::int64_t> pinned_step_;
  double best_loss_;
  bool is_best_unconfirmed_ = false;  // a reader of best/ may have kept it from being written
  StateWriter writer_;
};

}  // namespace trainyard
