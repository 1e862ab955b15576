#pragma once

#include "models/ops/heads.h"

namespace trainyard::ops {

constexpr const char* kAttentionSpan = "attention";

// Causal attention, giving [batch, length, heads x head_width]. There are as many queries as
// keys, or one query that follows them all. ATen picks cuDNN or flash attention.
at::Tensor attend(Heads heads);

}  // namespace trainyard::ops
