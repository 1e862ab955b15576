#pragma once

#include "models/ops/operand.h"
#include "models/ops/weight.h"

namespace trainyard::ops {

// LayerNorm where there is a bias, RMSNorm where it is absent.
struct Normalization {
  Weight weight;
  Weight bias;
  double epsilon = 1e-5;
};

struct Branch {
  Input normalized;
  // The input again. Going on from this copy lets one kernel add both paths' gradients.
  at::Tensor residual;
};

// Normalizes the last dimension of the residual stream, where a branch leaves it. The result is in
// FP8 if the weight that will multiply it is.
Branch norm(Backend backend, const at::Tensor& x, const Normalization& normalization,
            const Weight& next = {});

}  // namespace trainyard::ops
