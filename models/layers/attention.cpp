#include "models/layers/attention.h"

#include "models/layers/norm.h"

namespace trainyard::models {

Attention::Attention(const Scope& scope) : layer_(scope.layer.value()) {
  const ModelSpec& model = scope.spec;
  const AttentionSpec& spec = scope.block().attention;
  const TensorNames& names = model.names;
  options_ = {spec.scale, spec.window};
  qkv_.counts = {model.heads, model.kv_heads};
  qkv_.projection = declare_projection(
      scope, model.width, {names.qkv, {model.query_width(), model.kv_width(), model.kv_width()}},
      spec.qkv_bias);
  if (spec.qk_norm != QkNorm::kNone) {
    const NormKind kind =
        scope.block().norm == NormKind::kLayer ? NormKind::kRms : scope.block().norm;
    const auto norm = [&](const std::string& name, std::int64_t all_heads) {
      const std::int64_t width = spec.qk_norm == QkNorm::kPerHead ? model.head_width() : all_heads;
      return add<Norm>(scope, name, kind, width)->weights();
    };
    qkv_.query_norm = norm(names.query_norm, model.query_width());
    qkv_.key_norm = norm(names.key_norm, model.kv_width());
  }
  output_ = declare_output_projection(scope, model.query_width(), names.attention_output,
                                      spec.output_bias);
}

at::Tensor Attention::forward(const ops::LayerInput& x, const at::Tensor& residual,
                              const Pass& pass) const {
  ops::QkvLayer qkv = qkv_;
  qkv.projection = pass.use(qkv.projection);
  const ops::Heads heads = ops::project_heads(pass.backend, x, qkv, pass.rope);
  ops::AttentionOptions options = options_;
  options.memo = pass.attention_memo.get();
  const at::Tensor mixed =
      pass.cache == nullptr
          ? ops::attend(pass.backend, heads, pass.segments, options)
          : pass.cache->attend(pass.backend, layer_, heads, pass.segments, options);
  return ops::linear(pass.backend, {mixed}, pass.use(output_), residual);
}

}  // namespace trainyard::models
