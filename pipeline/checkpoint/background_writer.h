#pragma once

#include <future>
#include <mutex>

#include "pipeline/checkpoint/training_state.h"
#include "pipeline/distributed/data_parallel.h"

namespace trainyard {

// Copies the training state to rank 0's host memory, from where a thread writes it while
// training goes on. All ranks make the same calls. A write's error is thrown by a later call.
class BackgroundWriter {
 public:
  using Write = std::function<void(const TrainingState&)>;

  // With `prepare`, the memory for the copy is made ready now, in the background.
  BackgroundWriter(distributed::DistributedDataParallel& parallel, bool prepare);

  // Between steps, with this rank's part of the state. It first waits for the write before.
  void start(const TrainingState& state, Write write);
  void check();
  void wait();

 private:
  void allocate();

  distributed::DistributedDataParallel& parallel_;
  distributed::Group& group_;
  bool copies_;  // false if the host has no room: then training waits for the write
  TrainingState copy_;
  std::vector<std::shared_ptr<void>> pins_;
  std::mutex writing_;
  std::future<void> under_way_;  // its destructor waits, so it follows what the thread uses
  distributed::Scope finishes_when_abandoned_;
};

}  // namespace trainyard
