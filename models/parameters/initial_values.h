#pragma once

#include "models/ops/weight.h"
#include "models/parameters/parameter.h"

namespace trainyard::models {

// The values depend on the seed and the name alone, not on the device or the thread count.
void initialize(const Parameter& parameter, const ops::StoredRows& destination, std::uint64_t seed);

}  // namespace trainyard::models
