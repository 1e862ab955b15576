#include "models/ops/hopper_products.h"

#include <ATen/ATen.h>

#include "models/kernels/hopper/product.h"
#include "models/kernels/transpose.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/operand.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

namespace hopper = kernels::hopper;

hopper::Product product_of(const at::Tensor& a, const at::Tensor& b, std::int64_t columns) {
  return {extent_of(a).rows, columns, a.size(-1), pointer(a), pointer(b)};
}

at::Tensor transposed(const at::Tensor& weight) {
  at::Tensor result = weight.new_empty({weight.size(1), weight.size(0)});
  const Span span("transpose", {weight, result});
  kernels::transpose(launch_for(weight), extent_of(weight), pointer(weight), pointer(result));
  return result;
}

}  // namespace

bool fits_hopper_products(const Weight& weight, std::int64_t columns, std::int64_t depth) {
  return weight.value.scalar_type() == at::kBFloat16 && !weight.fp8_scales.defined() &&
         columns % hopper::kColumnMultiple == 0 && depth % hopper::kDepthMultiple == 0 &&
         hopper::available();
}

at::Tensor project_and_activate(const at::Tensor& x, const FeedForward& layer,
                                const at::Tensor& after) {
  const at::Tensor& weight = layer.up.weight.value;
  const bool gated = layer.activation == Activation::kSwiGlu;
  at::Tensor before = empty_rows(x, weight.size(0), x.scalar_type());
  const hopper::Product product = product_of(x, weight, after.size(-1));
  const Span span(gated ? "product with swiglu" : "product with gelu", product.rows, weight.size(0),
                  product.depth);
  if (gated) {
    hopper::swiglu_product(launch_for(x), product, pointer(before), pointer(after));
  } else {
    hopper::gelu_product(launch_for(x), product, pointer(layer.up.bias.value), pointer(before),
                         pointer(after));
  }
  return before;
}

void back_through_activation(const at::Tensor& dy, const FeedForward& layer,
                             const at::Tensor& before, const at::Tensor& gradient,
                             const at::Tensor& after) {
  const at::Tensor weight = transposed(layer.down.weight.value);
  const bool gated = layer.activation == Activation::kSwiGlu;
  const hopper::Product product = product_of(dy, weight, weight.size(0));
  const Span span(gated ? "input gradient with swiglu" : "input gradient with gelu", product.rows,
                  product.columns, product.depth);
  if (gated) {
    hopper::swiglu_gradient_product(launch_for(dy), product, pointer(before), pointer(gradient),
                                    pointer(after));
  } else {
    hopper::gelu_gradient_product(
        launch_for(dy), product, pointer(before), pointer(gradient),
        SumInto(layer.up.bias.gradient, hopper::sums_per_column(product.rows)).argument());
  }
}

LogitGradient logit_gradient(const at::Tensor& hidden, const Head& head, const at::Tensor& targets,
                             const at::Tensor& scale, const at::Tensor& losses) {
  const hopper::Product product = product_of(hidden, head.weight.value, head.weight.value.size(0));
  LogitGradient result{hidden.new_empty({product.rows, product.columns}),
                       losses.new_empty({product.rows, 1}), at::empty_like(hidden)};
  const at::Tensor scratch =
      losses.new_empty({hopper::sums_per_row(product.columns) + 1, product.rows});
  const Span span("product with softmax", product.rows, product.columns, product.depth);
  hopper::softmax_gradient_product(launch_for(hidden), product, head.vocabulary,
                                   {.targets = pointer<std::int32_t>(targets),
                                    .scale = pointer<float>(scale),
                                    .losses = pointer<float>(losses),
                                    .unscaled = pointer(result.unscaled),
                                    .factors = pointer<float>(result.factors),
                                    .scaled_a = pointer(result.scaled_hidden),
                                    .scratch = pointer<float>(scratch)});
  return result;
}

}  // namespace trainyard::ops
