#pragma once

#include "pipeline/hardware/machine.h"

namespace trainyard::checkup {

// Sums a tensor over all ranks, which call this together, the way that gradients travel.
Json try_all_reduce(const hardware::Machine& machine);

}  // namespace trainyard::checkup
