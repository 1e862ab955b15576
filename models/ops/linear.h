#pragma once

#include "models/ops/weight.h"

namespace trainyard::ops {

struct Projection {
  Weight weight;  // [out, in]
  Weight bias;    // [out], or absent
};

// x weight' + bias + residual, for x [..., in]. `residual` may be undefined.
at::Tensor linear(Backend backend, const at::Tensor& x, const Projection& projection,
                  const at::Tensor& residual = {});

}  // namespace trainyard::ops
