#pragma once

#include "pipeline/distributed/machine.h"

namespace trainyard::checkup {

// Trains on random tokens with exactly train.micro_batch_size sequences on each rank, and then
// burns in for that long, if at all. All ranks call it. "fits" is false if one has no room.
Json try_load(const Config& config, const distributed::Machine& machine, Seconds burn_in);

}  // namespace trainyard::checkup
