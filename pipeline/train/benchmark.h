#pragma once

#include "pipeline/config/config.h"

namespace trainyard {

// Times the step of `train` on random tokens; docs/performance.md defines the fields.
// A dry run gives only those that need no step.
Json benchmark(const Config& config, bool dry_run);

}  // namespace trainyard
