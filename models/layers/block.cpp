#include "models/layers/block.h"

#include "models/layers/attention.h"
#include "models/layers/mlp.h"

namespace trainyard::models {

Block::Block(const Scope& scope) {
  const BlockSpec& spec = scope.block();
  const TensorNames& names = scope.spec.names;
  const auto norm = [&](NormPlace place, const std::string& name) -> std::shared_ptr<Norm> {
    if (spec.norm_place != place && spec.norm_place != NormPlace::kBeforeAndAfter) return nullptr;
    return add<Norm>(scope, name, spec.norm, scope.spec.width);
  };
  const std::int64_t first_site = 2 * scope.layer.value();
  attention_ = {norm(NormPlace::kBefore, names.norm_before_attention),
                add<Attention>(scope, names.attention),
                norm(NormPlace::kAfter, names.norm_after_attention), first_site};
  mlp_ = {norm(NormPlace::kBefore, names.norm_before_mlp), add<Mlp>(scope, names.mlp),
          norm(NormPlace::kAfter, names.norm_after_mlp), first_site + 1};
}

at::Tensor Block::forward(const at::Tensor& x, const Pass& pass) const {
  return mlp_.add_to(attention_.add_to(x, pass), pass);
}

at::Tensor Block::Branch::add_to(const at::Tensor& x, const Pass& pass) const {
  const ops::Backend backend = pass.backend;
  const auto [input, residual] =
      norm_before ? ops::pre_norm(backend, x, norm_before->weights(),
                                  pass.use(sublayer->first_projection()).fp8_forms())
                  : ops::Branch{{x}, x};
  // Without dropout, the branch's last kernel adds the residual itself.
  const bool drops = pass.dropout.rate > 0;
  const at::Tensor addend = drops ? at::Tensor() : residual;
  const at::Tensor y = norm_after ? ops::norm(backend, sublayer->forward(input, {}, pass),
                                              norm_after->weights(), addend)
                                  : sublayer->forward(input, addend, pass);
  return drops ? ops::add_dropped(backend, y, residual, pass.dropout, dropout_site) : y;
}

}  // namespace trainyard::models
