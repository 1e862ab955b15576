#pragma once

#include "pipeline/checkpoint/training_state.h"
#include "pipeline/distributed/data_parallel.h"

namespace trainyard {

// Brings a state that is divided among the ranks to those that write it, so that none holds more
// than one bucket of it at a time. It goes in rounds, in each of which every writer gets a bucket.
// All ranks make one between steps, and call finish().
class StateGatherer {
 public:
  // Of the first `buffers` of the state. The first `writers` ranks each write a models::FilePart.
  StateGatherer(distributed::DataParallel& parallel, const TrainingState& state,
                std::size_t buffers, int writers);

  // On a writer, as StateValues. The next call may overwrite the result.
  [[nodiscard]] at::Tensor values_of(TrainingState::Buffer buffer,
                                     const models::Parameter& parameter);
  // Takes part in the rounds that this rank has not asked for.
  void finish();

 private:
  void run_rounds_before(std::size_t end);

  distributed::DataParallel& parallel_;
  const TrainingState& state_;
  std::size_t buffers_;
  int writers_;
  std::size_t rounds_per_buffer_;
  std::size_t next_round_ = 0;
  at::Tensor own_bucket_;  // of the latest round
};

}  // namespace trainyard
