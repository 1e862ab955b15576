#include "models/ops/norm.h"

#include "models/kernels/norm.h"
#include "models/ops/function.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

at::Tensor reference(const at::Tensor& x, const Normalization& normalization) {
  const auto& [weight, bias, epsilon] = normalization;
  return bias.defined() ? at::layer_norm(x, x.size(-1), weight.tracked(), bias.tracked(), epsilon)
                        : at::rms_norm(x, x.size(-1), weight.tracked(), epsilon);
}

struct FusedNorm : torch::autograd::Function<FusedNorm> {
  static Tensors forward(Context* context, const at::Tensor& x, const Normalization& normalization,
                         const Operand& cast) {
    const auto& [weight, bias, epsilon] = normalization;
    const at::Tensor y = at::empty_like(x);
    const at::Tensor statistics = at::empty({extent_of(x).rows, 2}, x.options().dtype(at::kFloat));
    const Operand result =
        cast.is_fp8() ? cast : Operand{.values = y, .transposed = {}, .scale = {}};
    const Span span("norm", {x, result.values, result.transposed});
    kernels::norm_forward(launch_for(x), extent_of(x), pointer(x), pointer(weight.value),
                          pointer(bias.value), static_cast<float>(epsilon), result.output(),
                          pointer<float>(statistics));
    context->save_for_backward({x, statistics});
    context->set_materialize_grads(false);  // nothing goes on from the last norm's residual
    stash(context, normalization);
    return {y, x};
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    if (!gradients[0].defined()) return {gradients[1], {}, {}};
    const Tensors saved = context->get_saved_variables();
    const at::Tensor& x = saved[0];
    const at::Tensor dy = gradients[0].contiguous();
    const at::Tensor dresidual = gradients[1].defined() ? gradients[1].contiguous() : at::Tensor();
    const auto [weight, bias, epsilon] = unstash<Normalization>(context);
    const at::Tensor dx = at::empty_like(x);
    const Span span("norm gradient", {x, dy, dresidual, dx});
    kernels::norm_backward(launch_for(x), extent_of(x), pointer(x), pointer(weight.value),
                           pointer<float>(saved[1]), pointer(dy), pointer(dresidual), pointer(dx),
                           SumInto(weight.gradient).argument(), SumInto(bias.gradient).argument());
    return {dx, {}, {}};
  }
};

}  // namespace

Branch norm(Backend backend, const at::Tensor& x, const Normalization& normalization,
            const Weight& next) {
  TORCH_CHECK(x.size(-1) == normalization.weight.value.numel(), "norm: input ", x.sizes(),
              ", weight ", normalization.weight.value.sizes());
  if (backend == Backend::kReference || x.size(-1) > kernels::kMaxNormWidth) {
    return {{reference(x, normalization)}, x};
  }
  const Operand cast = next.fp8_scales.defined()
                           ? Operand::empty(x, x.size(-1), next.fp8_scales, Role::kInput)
                           : Operand();
  const Tensors outputs = FusedNorm::apply(x.contiguous(), normalization, cast);
  return {{outputs[0], cast}, outputs[1]};
}

}  // namespace trainyard::ops
