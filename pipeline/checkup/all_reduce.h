#pragma once

#include "pipeline/distributed/machine.h"

namespace trainyard::checkup {

// Sums a tensor over all ranks, which call this together, the way that gradients travel.
Json try_all_reduce(const distributed::Machine& machine);

}  // namespace trainyard::checkup
