#pragma once

#include "models/ops/linear.h"
#include "models/ops/operand.h"

namespace trainyard::ops {

enum class Activation : std::uint8_t { kGelu, kSwiGlu };

struct FeedForward {
  Projection up;  // GELU's has a bias. SwiGLU's has none, and holds gate and up stacked
  Projection down;
  Activation activation = Activation::kGelu;
};

// down(activation(up(input))) + residual, which may be undefined.
at::Tensor feed_forward(Backend backend, const Input& input, const FeedForward& layer,
                        const at::Tensor& residual = {});

}  // namespace trainyard::ops
