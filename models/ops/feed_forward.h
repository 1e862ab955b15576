#pragma once

#include "models/ops/activation_kind.h"
#include "models/ops/linear.h"

namespace trainyard::ops {

struct FeedForward {
  Projection up;  // with a gated activation, gate and up stacked
  Projection down;
  Activation activation = Activation::kGelu;
  bool only_for_backward = false;  // the output is not read, so the last GEMM may be left out
};

// down(activation(up(input))) + residual, which may be undefined.
at::Tensor feed_forward(Backend backend, const LayerInput& input, const FeedForward& layer,
                        const at::Tensor& residual = {});

}  // namespace trainyard::ops
