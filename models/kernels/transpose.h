#pragma once

#include "models/kernels/launch.h"

namespace trainyard::kernels {

// Of a 16-bit matrix whose sides are multiples of 8.
void transpose(Launch launch, Extent extent, const void* x, void* transposed);

}  // namespace trainyard::kernels
