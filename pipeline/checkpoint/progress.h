#pragma once

#include <cstdint>

namespace trainyard {

// Where a run stands: what it has done so far.
struct Position {
  std::int64_t step = 0;
  std::int64_t samples = 0;
  std::int64_t warmup_steps = 0;  // a longer run that starts here must not warm up again
};

// A run's counters.
struct Progress {
  std::int64_t step = 0;
  std::int64_t samples = 0;
  std::int64_t warmup_steps = 0;
  std::int64_t source_step = 0;  // where train.from has started the run
  std::int64_t tokens = 0;
  std::int64_t skipped_steps = 0;
  std::int64_t bad_steps_in_a_row = 0;
  double loss = 0;     // of the latest step that had a finite one
  double seconds = 0;  // in steps: without validation and checkpoints
  // The same without each launch's first steps, which set kernels and graphs up.
  std::int64_t steady_tokens = 0;
  double steady_seconds = 0;
  double peak_gib = 0;  // of rank 0, over all launches: tensors on a GPU, else the process
  double joules = 0;    // that the GPUs have drawn

  [[nodiscard]] Position position() const { return {step, samples, warmup_steps}; }
};

}  // namespace trainyard
