#pragma once

#include "models/layers/sublayer.h"

namespace trainyard::models {

class Mlp : public Sublayer {
 public:
  explicit Mlp(const Scope& scope);

  [[nodiscard]] at::Tensor forward(const ops::LayerInput& x, const at::Tensor& residual,
                                   const Pass& pass) const override;
  [[nodiscard]] const ops::Projection& first_projection() const override { return up_; }

 private:
  ops::Activation activation_;
  bool ends_block_;     // no norm follows, whose backward would read the output
  ops::Projection up_;  // with a gated activation, gate and up stacked
  ops::Projection down_;
};

}  // namespace trainyard::models
