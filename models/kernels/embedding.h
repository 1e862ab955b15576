#pragma once

#include "models/kernels/launch.h"

namespace trainyard::kernels {

// The result's row r is scale x token_table[tokens[r]] + position_table[positions[r]].
struct Lookup {
  const std::int32_t* tokens;
  const std::int32_t* positions;
  float scale;
};

// `position_table` may be null.
void embedding_forward(Launch launch, Extent extent, Lookup lookup, const void* token_table,
                       const void* position_table, void* y);

// Adds with atomics, so the last bits depend on timing. `dposition_table` may be null.
void embedding_backward(Launch launch, Extent extent, Lookup lookup, const void* dy,
                        float* dtoken_table, float* dposition_table);

}  // namespace trainyard::kernels
