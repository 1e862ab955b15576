#include "models/ops/norm.h"

#include "models/ops/function.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

at::Tensor reference(const at::Tensor& x, const Normalization& normalization) {
  const auto& [weight, bias, epsilon, offset] = normalization;
  if (bias.defined())
    return at::layer_norm(x, x.size(-1), weight.tracked(), bias.tracked(), epsilon);
  if (offset == 0) return at::rms_norm(x, x.size(-1), weight.tracked(), epsilon);
  // In bf16, 1 + w would lose most of a small w.
  const at::ScalarType wide = at::promote_types(x.scalar_type(), at::kFloat);
  return at::rms_norm(x.to(wide), x.size(-1), weight.tracked().to(wide) + offset, epsilon)
      .to(x.scalar_type());
}

bool uses_kernel(Backend backend, const at::Tensor& x, const Normalization& normalization) {
  TORCH_CHECK(x.size(-1) == normalization.weight.value.numel(), "norm: input ", x.sizes(),
              ", weight ", normalization.weight.value.sizes());
  return backend == Backend::kFused && x.size(-1) <= kernels::kMaxNormWidth;
}

// Returns the result, and x again.
struct FusedNorm : torch::autograd::Function<FusedNorm> {
  struct Kept {
    Normalization normalization;
    bool has_residual;
  };

  static Tensors forward(Context* context, const at::Tensor& x,
                         const std::optional<at::Tensor>& residual,
                         const Normalization& normalization, const Operand& cast) {
    const at::Tensor added = residual.value_or(at::Tensor());
    const at::Tensor y = at::empty_like(x);
    const at::Tensor statistics = at::empty({extent_of(x).rows, 2}, x.options().dtype(at::kFloat));
    const Operand result =
        cast.is_fp8() ? cast : Operand{.values = y, .transposed = {}, .scale = {}};
    const Span span("norm", {x, added, result.values, result.transposed});
    kernels::norm_forward(launch_for(x), extent_of(x), pointer(x),
                          pointer(normalization.weight.value), pointer(normalization.bias.value),
                          normalization.options(), pointer(added), result.output(),
                          pointer<float>(statistics));
    context->save_for_backward({x, statistics});
    context->set_materialize_grads(false);  // only a pre-norm's second result is used
    stash(context, Kept{normalization, residual.has_value()});
    return {y, x};
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    if (!gradients[0].defined()) return {gradients[1], {}, {}, {}};
    const Tensors saved = context->get_saved_variables();
    const at::Tensor& x = saved[0];
    const at::Tensor dy = gradients[0].contiguous();
    const at::Tensor dbypass = gradients[1].defined() ? gradients[1].contiguous() : at::Tensor();
    const auto [normalization, has_residual] = unstash<Kept>(context);
    const at::Tensor dx = at::empty_like(x);
    const Span span("norm gradient", {x, dy, dbypass, dx});
    kernels::norm_backward(launch_for(x), extent_of(x), pointer(x),
                           pointer(normalization.weight.value), normalization.options(),
                           pointer<float>(saved[1]), pointer(dy), pointer(dbypass), pointer(dx),
                           SumInto(normalization.weight).argument(),
                           SumInto(normalization.bias).argument());
    return {dx, has_residual ? dy : at::Tensor(), {}, {}};
  }
};

}  // namespace

at::Tensor norm(Backend backend, const at::Tensor& x, const Normalization& normalization,
                const at::Tensor& residual) {
  if (uses_kernel(backend, x, normalization))
    return FusedNorm::apply(x.contiguous(), dense_if_defined(residual), normalization,
                            Operand())[0];
  const at::Tensor y = reference(x, normalization);
  return residual.defined() ? residual + y : y;
}

Branch pre_norm(Backend backend, const at::Tensor& x, const Normalization& normalization,
                const Fp8Forms& next) {
  if (!uses_kernel(backend, x, normalization)) return {{reference(x, normalization)}, x};
  const Operand cast =
      next.scales.defined() ? Operand::empty(x, x.size(-1), next, Role::kInput) : Operand();
  const Tensors outputs =
      FusedNorm::apply(x.contiguous(), std::optional<at::Tensor>(), normalization, cast);
  return {{outputs[0], cast}, outputs[1]};
}

}  // namespace trainyard::ops
