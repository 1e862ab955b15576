#pragma once

#include "pipeline/train/learner.h"

namespace trainyard::checkup {

// Work whose answers are known, to find hardware that computes wrongly under load.
class BurnIn {
 public:
  BurnIn(Learner& learner, const data::Batch& batch);

  // One training step that changes no weight, and so must repeat the first, and one GEMM of
  // matrices that no precision rounds. All ranks call it.
  void take_step();

  [[nodiscard]] std::int64_t steps() const { return steps_; }
  // Of all ranks together, since they share their loss.
  [[nodiscard]] std::int64_t wrong_steps() const { return wrong_steps_; }
  // Of this rank.
  [[nodiscard]] std::int64_t wrong_gemms() const { return wrong_gemms_; }

 private:
  Learner& learner_;
  const data::Batch& batch_;
  std::optional<ops::StepState> first_;
  at::Tensor factor_;
  at::Tensor expected_;
  std::int64_t steps_ = 0;
  std::int64_t wrong_steps_ = 0;
  std::int64_t wrong_gemms_ = 0;
};

}  // namespace trainyard::checkup
