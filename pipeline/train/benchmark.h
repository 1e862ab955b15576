#pragma once

#include "data/loader.h"
#include "pipeline/distributed/machine.h"

namespace trainyard {

class Stepper;

struct TimedSteps {
  double seconds_each = 0;
  double loss = 0;  // of the last
};

struct BenchOptions {
  bool dry_run = false;  // gives only the fields that need no step
  bool profile = false;
  std::filesystem::path trace;  // rank 0's
};

data::Batch random_batch(const models::ModelSpec& spec, std::int64_t rows, std::uint64_t seed);
// Trains on the one batch again and again. Throws if the loss is not finite.
TimedSteps time_steps(Stepper& stepper, const data::Batch& batch, std::int64_t steps);

// Times the step of `train` on random tokens; docs/performance.md defines the fields.
// All ranks call it.
Json benchmark(const Config& config, const distributed::Machine& machine,
               const BenchOptions& options);

}  // namespace trainyard
