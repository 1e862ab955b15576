#pragma once

#include "pipeline/hardware/machine.h"

namespace trainyard {

// Times the step of `train` on random tokens; docs/performance.md defines the fields.
// A dry run gives only those that need no step. All ranks call it.
Json benchmark(const Config& config, const hardware::Machine& machine, bool dry_run);

}  // namespace trainyard
