#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

namespace trainyard::ops {

using PureFunction = std::function<at::Tensor(const at::Tensor&)>;

// Gradient (activation) checkpointing: function(x), keeping nothing but x for backward, which calls
// the function again.
at::Tensor recomputed(const PureFunction& function, const at::Tensor& x);

}  // namespace trainyard::ops
