#include "models/layers/mlp.h"

#include "models/ops/feed_forward.h"

namespace trainyard::models {

Mlp::Mlp(const Scope& scope)
    : activation_(scope.block().mlp.activation),
      ends_block_(scope.block().norm_place == NormPlace::kBefore) {
  const ModelSpec& model = scope.spec;
  const bool has_bias = scope.block().mlp.bias;
  const std::vector<std::int64_t> widths(ops::is_gated(activation_) ? 2 : 1, model.ffn_width);
  up_ = declare_projection(scope, model.width, {model.names.up, widths}, has_bias);
  down_ = declare_output_projection(scope, model.ffn_width, model.names.down, has_bias);
}

at::Tensor Mlp::forward(const ops::LayerInput& x, const at::Tensor& residual,
                        const Pass& pass) const {
  return ops::feed_forward(
      pass.backend, x,
      {pass.use(up_), pass.use(down_), activation_, pass.only_for_backward && ends_block_},
      residual);
}

}  // namespace trainyard::models
