#pragma once

#include "models/ops/operand.h"

namespace trainyard::ops {

// x weight' + bias + the adapter's output + residual, for an input x [..., in]. `residual` may be
// undefined.
at::Tensor linear(Backend backend, const LayerInput& input, const Projection& projection,
                  const at::Tensor& residual = {});

}  // namespace trainyard::ops
