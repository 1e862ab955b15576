#pragma once

#include "pipeline/distributed/machine.h"
#include "pipeline/run/summary.h"
#include "pipeline/stages/experiment.h"

namespace trainyard {

// Starts, resumes or skips training, and leaves model/ and the summary if it finishes.
Summary train(Experiment& experiment, const distributed::Machine& machine);

}  // namespace trainyard
