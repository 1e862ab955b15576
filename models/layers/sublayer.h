#pragma once

#include "models/layers/layer.h"
#include "models/layers/pass.h"

namespace trainyard::models {

// What a block has in each of its two residual branches: attention, or an MLP.
class Sublayer : public Layer {
 public:
  // Adds `residual` unless that is undefined, which the last GEMM does in its epilogue.
  [[nodiscard]] virtual at::Tensor forward(const ops::LayerInput& x, const at::Tensor& residual,
                                           const Pass& pass) const = 0;
  // The projection that reads x, so that a norm can write x in the type that it takes.
  [[nodiscard]] virtual const ops::Projection& first_projection() const = 0;
};

}  // namespace trainyard::models
