#pragma once

#include "models/ops/attention.h"

// Our own flash attention for Hopper.
namespace trainyard::ops {

bool fits_hopper_attention(const at::Tensor& query);

// As attend(). If the heads lie side by side in one matrix, so do their gradients.
at::Tensor hopper_attention(const Heads& heads, const Segments& segments,
                            const AttentionOptions& options);

}  // namespace trainyard::ops
