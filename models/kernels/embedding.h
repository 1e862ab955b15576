#pragma once

#include "models/kernels/launch.h"

namespace trainyard::kernels {

// y[r] = table[tokens[r]] + positions[r % length]. `positions` may be null.
void embedding_forward(Launch launch, Extent extent, std::int64_t length,
                       const std::int32_t* tokens, const void* table, const void* positions,
                       void* y);

// Adds with atomics, so the last bits depend on timing. `dpositions` may be null.
void embedding_backward(Launch launch, Extent extent, std::int64_t length,
                        const std::int32_t* tokens, const void* dy, float* dtable,
                        float* dpositions);

}  // namespace trainyard::kernels
