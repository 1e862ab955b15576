#pragma once

#include "models/kernels/launch.h"

namespace trainyard::kernels {

// losses[r] = -log softmax(logits[r, :vocabulary])[targets[r]], or 0 for a negative target.
// The columns, a multiple of 8, may exceed the vocabulary. Unless `scale` is null, the logits are
// overwritten with the gradient of *scale x the sum of the losses, which is 0 in the padding.
void cross_entropy(Launch launch, Extent extent, std::int64_t vocabulary, void* logits,
                   const std::int32_t* targets, const float* scale, float* losses);

}  // namespace trainyard::kernels
