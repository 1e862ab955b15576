#pragma once

#include <future>
#include <mutex>

#include "pipeline/train/learner.h"

namespace trainyard {

// Copies the training state to the leader's host memory, from where a thread writes it while
// training goes on. All ranks make the same calls. A write's error is thrown by a later call.
class BackgroundWriter {
 public:
  using Write = std::function<void(const TrainingState&)>;

  // With `prepare`, the memory for the copy is made ready now, in the background.
  BackgroundWriter(Learner& learner, bool prepare);

  // Between steps. It first waits for the write before.
  void start(Write write);
  void check();
  void wait();

 private:
  void allocate();

  Learner& learner_;
  distributed::Group& group_;
  bool copies_;  // false if the host has no room: then training waits for the write
  TrainingState copy_;
  std::vector<std::shared_ptr<void>> pins_;
  std::mutex writing_;
  std::future<void> under_way_;  // its destructor waits, so it follows what the thread uses
  distributed::Scope finishes_when_abandoned_;
};

}  // namespace trainyard
