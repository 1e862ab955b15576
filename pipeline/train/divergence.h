#pragma once

#include "pipeline/train/job.h"
#include "pipeline/train/learner.h"

// The signs that a run has blown up.
namespace trainyard {

// Whether the step was skipped, had no gradient, or was far worse than guessing.
bool is_bad_step(const ops::StepState& state, std::int64_t vocabulary);

// Tries the weights on the samples after the first `samples`. All ranks call it, and agree.
bool weights_are_sound(const TrainingJob& job, const Learner& learner, std::int64_t samples);

}  // namespace trainyard
