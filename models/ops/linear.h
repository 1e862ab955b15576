#pragma once

#include "models/ops/operand.h"
#include "models/ops/weight.h"

namespace trainyard::ops {

// A linear layer's weights, from one nn.Linear or from several that read the same input, stacked.
struct Projection {
  Weight weight;  // [out, in]
  Weight bias;    // [out], or absent

  [[nodiscard]] Projection without_fp8() const { return {weight.without_fp8(), bias}; }
};

// x weight' + bias + residual, for an input x [..., in]. `residual` may be undefined.
at::Tensor linear(Backend backend, const LayerInput& input, const Projection& projection,
                  const at::Tensor& residual = {});

}  // namespace trainyard::ops
