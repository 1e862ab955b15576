#pragma once

#include "pipeline/distributed/machine.h"

namespace trainyard::app {

// What a rank other than 0 does: it runs what rank 0 calls for, and returns the job's exit code.
int serve_calls(const Config& config, const distributed::Machine& machine);

}  // namespace trainyard::app
