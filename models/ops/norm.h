#pragma once

#include "models/kernels/norm.h"
#include "models/ops/operand.h"
#include "models/ops/weight.h"

namespace trainyard::ops {

// LayerNorm where there is a bias, RMSNorm where it is absent.
struct Normalization {
  Weight weight;
  Weight bias;
  double epsilon = 1e-5;
  double weight_offset = 0;  // of an RMSNorm: the gain is this plus the weight

  [[nodiscard]] kernels::NormOptions options() const {
    return {static_cast<float>(epsilon), static_cast<float>(weight_offset)};
  }
};

// Normalizes the last dimension, and adds `residual` unless that is undefined.
at::Tensor norm(Backend backend, const at::Tensor& x, const Normalization& normalization,
                const at::Tensor& residual = {});

struct Branch {
  LayerInput normalized;
  // The input again. Going on from this copy lets one kernel add both paths' gradients.
  at::Tensor residual;
};

// The norm where a branch leaves the residual stream. The result is in FP8 if the weight that will
// multiply it is.
Branch pre_norm(Backend backend, const at::Tensor& x, const Normalization& normalization,
                const Fp8Forms& next = {});

}  // namespace trainyard::ops
