#include "models/ops/hopper_gemm.h"

#include <ATen/ATen.h>

#include <array>

#include "models/kernels/hopper/available.h"
#include "models/kernels/hopper/gemm.h"
#include "models/kernels/transpose.h"
#include "models/ops/activation.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/materialize.h"
#include "models/ops/operand.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

namespace hopper = kernels::hopper;

hopper::Gemm gemm_of(const at::Tensor& a, const at::Tensor& b, std::int64_t columns) {
  return {extent_of(a).rows, columns, a.size(-1), pointer(a), pointer(b)};
}

at::Tensor transposed(const at::Tensor& weight) {
  at::Tensor result = weight.new_empty({weight.size(1), weight.size(0)});
  const Span span("transpose", {weight, result});
  kernels::transpose(launch_for(weight), extent_of(weight), pointer(weight), pointer(result));
  return result;
}

std::string label(const std::string& gemm, Activation activation) {
  constexpr std::array kNames{"gelu", "swiglu", "geglu"};
  return gemm + " with " + kNames.at(static_cast<std::size_t>(activation));
}

}  // namespace

bool fits_hopper_gemm(const Weight& weight, std::int64_t columns, std::int64_t depth) {
  return weight.value.scalar_type() == at::kBFloat16 && !weight.fp8_scales.defined() &&
         columns % hopper::kColumnMultiple == 0 && depth % hopper::kDepthMultiple == 0 &&
         hopper::available();
}

at::Tensor project_and_activate(const at::Tensor& x, const FeedForward& layer,
                                const at::Tensor& after) {
  const at::Tensor weight = materialize(layer.up);
  const bool gated = is_gated(layer.activation);
  at::Tensor before = empty_rows(x, weight.size(0), x.scalar_type());
  const hopper::Gemm gemm = gemm_of(x, weight, after.size(-1));
  const Span span(label("product", layer.activation).c_str(), gemm.rows, weight.size(0),
                  gemm.depth);
  if (gated) {
    hopper::glu_gemm(launch_for(x), gemm, gate_of(layer.activation), pointer(before),
                     pointer(after));
  } else {
    hopper::gelu_gemm(launch_for(x), gemm, pointer(layer.up.bias.value), pointer(before),
                      pointer(after));
  }
  return before;
}

void back_through_activation(const at::Tensor& dy, const FeedForward& layer,
                             const at::Tensor& before, const at::Tensor& gradient,
                             const at::Tensor& after) {
  const at::Tensor weight = transposed(materialize(layer.down));
  const bool gated = is_gated(layer.activation);
  const hopper::Gemm gemm = gemm_of(dy, weight, weight.size(0));
  const Span span(label("input gradient", layer.activation).c_str(), gemm.rows, gemm.columns,
                  gemm.depth);
  if (gated) {
    hopper::glu_gradient_gemm(launch_for(dy), gemm, gate_of(layer.activation), pointer(before),
                              pointer(gradient), pointer(after));
  } else {
    hopper::gelu_gradient_gemm(
        launch_for(dy), gemm, pointer(before), pointer(gradient),
        SumInto(layer.up.bias, hopper::sums_per_column(gemm.rows)).argument());
  }
}

LogitGradient logit_gradient(const at::Tensor& hidden, const Head& head, const at::Tensor& targets,
                             const at::Tensor& scale, const at::Tensor& losses) {
  const hopper::Gemm gemm = gemm_of(hidden, head.weight.value, head.weight.value.size(0));
  LogitGradient result{hidden.new_empty({gemm.rows, gemm.columns}),
                       losses.new_empty({gemm.rows, 1}), at::empty_like(hidden)};
  const at::Tensor scratch = losses.new_empty({hopper::sums_per_row(gemm.columns) + 1, gemm.rows});
  const Span span("product with softmax", gemm.rows, gemm.columns, gemm.depth);
  hopper::softmax_gradient_gemm(launch_for(hidden), gemm, head.vocabulary,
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
