#pragma once

#include "models/layers/sublayer.h"
#include "models/ops/attention.h"

namespace trainyard::models {

class Attention : public Sublayer {
 public:
  explicit Attention(const Scope& scope);

  [[nodiscard]] at::Tensor forward(const ops::LayerInput& x, const at::Tensor& residual,
                                   const Pass& pass) const override;
  [[nodiscard]] const ops::Projection& first_projection() const override { return qkv_.projection; }

 private:
  std::int64_t layer_;
  ops::AttentionOptions options_;
  ops::QkvLayer qkv_;
  ops::Projection output_;
};

}  // namespace trainyard::models
