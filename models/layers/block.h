#pragma once

#include "models/layers/norm.h"
#include "models/layers/sublayer.h"

namespace trainyard::models {

// A transformer block, assembled from its BlockSpec: a pure function of its input and weights.
class Block : public Layer {
 public:
  explicit Block(const Scope& scope);

  // From the residual stream [tokens, width] to the same.
  [[nodiscard]] at::Tensor forward(const at::Tensor& x, const Pass& pass) const;

 private:
  // x + dropout(norm_after(sublayer(norm_before(x)))). Either norm may be null.
  struct Branch {
    std::shared_ptr<Norm> norm_before;
    std::shared_ptr<Sublayer> sublayer;
    std::shared_ptr<Norm> norm_after;
    std::int64_t dropout_site = 0;

    [[nodiscard]] at::Tensor add_to(const at::Tensor& x, const Pass& pass) const;
  };

  Branch attention_;
  Branch mlp_;
};

}  // namespace trainyard::models
