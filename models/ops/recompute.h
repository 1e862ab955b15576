#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

namespace trainyard::ops {

// In the second call only what it keeps for backward counts, and the result's values are not read.
using Recomputable = std::function<at::Tensor(const at::Tensor& x, bool is_second_call)>;

// Gradient (activation) checkpointing: function(x), keeping nothing but x for backward, which calls
// the function again.
at::Tensor recomputed(const Recomputable& function, const at::Tensor& x);

}  // namespace trainyard::ops
