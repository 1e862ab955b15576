#include "models/ops/linear.h"

#include "models/kernels/column_sum.h"
#include "models/ops/function.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/products.h"

namespace trainyard::ops {
namespace {

at::Tensor reference(const at::Tensor& x, const Projection& projection,
                     const at::Tensor& residual) {
  const at::Tensor y = reference_product(x, projection.weight.tracked(), projection.bias.tracked());
  return residual.defined() ? residual + y : y;
}

struct FusedLinear : torch::autograd::Function<FusedLinear> {
  static at::Tensor forward(Context* context, const at::Tensor& x,
                            const std::optional<at::Tensor>& residual,
                            const Projection& projection) {
    context->save_for_backward({x});
    context->saved_data["has_residual"] = residual.has_value();
    keep(context, "weight", projection.weight);
    keep(context, "bias", projection.bias);
    return forward_product(x, projection.weight.value, projection.bias.value,
                           residual.value_or(at::Tensor()));
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const at::Tensor dy = gradients[0].contiguous();
    if (const Weight bias = kept(context, "bias"); bias.defined()) {
      kernels::column_sum(launch_for(dy), extent_of(dy), pointer(dy),
                          SumInto(bias.gradient).argument());
    }
    return {backward_products(context->get_saved_variables()[0], kept(context, "weight"), dy),
            context->saved_data["has_residual"].toBool() ? dy : at::Tensor(),
            {}};
  }
};

}  // namespace

at::Tensor linear(Backend backend, const at::Tensor& x, const Projection& projection,
                  const at::Tensor& residual) {
  const at::Tensor& weight = projection.weight.value;
  TORCH_CHECK(x.size(-1) == weight.size(1), "linear: input ", x.sizes(), ", weight ",
              weight.sizes());
  TORCH_CHECK(!residual.defined() || residual.numel() == extent_of(x).rows * weight.size(0),
              "linear: the residual must have the shape of the output");
  if (backend == Backend::kReference) return reference(x, projection, residual);
  return FusedLinear::apply(
      x.contiguous(), residual.defined() ? std::optional(residual.contiguous()) : std::nullopt,
      projection);
}

}  // namespace trainyard::ops
