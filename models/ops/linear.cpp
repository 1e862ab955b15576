#include "models/ops/linear.h"

#include "models/ops/adapter.h"
#include "models/ops/function.h"
#include "models/ops/gemm.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/materialize.h"

namespace trainyard::ops {
namespace {

at::Tensor reference(const at::Tensor& x, const Projection& projection,
                     const at::Tensor& residual) {
  const auto& [weight, bias, adapter] = projection;
  at::Tensor y = weight.is_compressed() ? compressed_gemm(x, weight)
                                        : reference_gemm(x, weight.tracked(), bias.tracked());
  if (weight.is_compressed() && bias.defined()) y = y + bias.tracked();
  if (adapter.defined()) y = add_adapter(y, x, adapter);
  return residual.defined() ? residual + y : y;
}

struct FusedLinear : torch::autograd::Function<FusedLinear> {
  struct Kept {
    LinearGemms gemms;
    Operand x;
    at::Tensor dbias;
    bool has_residual;
  };

  static at::Tensor forward(Context* context, const at::Tensor& x, const Operand& cast,
                            const std::optional<at::Tensor>& residual,
                            const Projection& projection) {
    LinearGemms gemms(projection);
    const Operand input = gemms.input(x, cast);
    at::Tensor y = gemms.forward(input, projection.bias.value, residual.value_or(at::Tensor()));
    stash(context, Kept{gemms.for_backward(), input.for_backward(), projection.bias.gradient,
                        residual.has_value()});
    return y;
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    auto [gemms, x, dbias, has_residual] = unstash<Kept>(context);
    const at::Tensor dy = gradients[0].contiguous();
    return {gemms.backward(x, gemms.gradient(dy, dbias)), {}, has_residual ? dy : at::Tensor(), {}};
  }
};

}  // namespace

at::Tensor linear(Backend backend, const LayerInput& input, const Projection& projection,
                  const at::Tensor& residual) {
  const auto& [x, cast] = input;
  const at::Tensor& weight = projection.weight.value;
  TORCH_CHECK(x.size(-1) == weight.size(1), "linear: input ", x.sizes(), ", weight ",
              weight.sizes());
  TORCH_CHECK(!residual.defined() || residual.numel() == extent_of(x).rows * weight.size(0),
              "linear: the residual must have the shape of the output");
  if (backend == Backend::kReference) return reference(x, projection, residual);
  return FusedLinear::apply(x.contiguous(), cast, dense_if_defined(residual), projection);
}

}  // namespace trainyard::ops
