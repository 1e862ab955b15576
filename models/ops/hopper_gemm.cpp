#include "models/ops/hopper_gemm.h"

#include <ATen/ATen.h>

#include <array>

#include "models/kernels/hopper/available.h"
#include "models/kernels/hopper/gemm.h"
#include "models/kernels/transpose.h"
#include "models/ops/activation.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/operand.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

namespace hopper = kernels::hopper;

hopper::Gemm gemm_of(const Operand& a, const Operand& b, std::int64_t columns) {
  return {extent_of(a.values).rows, columns,          a.values.size(-1), pointer(a.values),
          pointer(b.values),        a.output().scale, b.output().scale};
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
  return weight.value.scalar_type() == at::kBFloat16 && columns % hopper::kColumnMultiple == 0 &&
         depth % hopper::kDepthMultiple == 0 && hopper::available();
}

bool fits_hopper_gemms(const FeedForward& layer, std::int64_t rows) {
  const auto fits = [rows](const Projection& projection) {
    const Fp8Forms forms = projection.fp8_forms();
    if (!forms.scales.defined()) return projection.is_one_matrix();
    return forms.transposed && !forms.uncast && rows % hopper::kFp8RowMultiple == 0;
  };
  const Weight& down = layer.down.weight;
  return fits(layer.up) && fits(layer.down) &&
         fits_hopper_gemm(down, down.value.size(1), down.value.size(0));
}

at::Tensor project_and_activate(const Operand& x, const Operand& up, const FeedForward& layer,
                                const Operand& after) {
  const hopper::Gemm gemm = gemm_of(x, up, after.values.size(-1));
  const std::int64_t tiles = (gemm.rows + hopper::kTileHeight - 1) / hopper::kTileHeight;
  const std::int64_t row_bytes =
      gemm.columns / 8 * hopper::saved_bytes(is_gated(layer.activation), x.is_fp8());
  at::Tensor saved =
      x.values.new_empty({tiles * hopper::kTileHeight, row_bytes / 2}, at::kBFloat16);
  const Span span(label("product", layer.activation).c_str(), gemm.rows, up.values.size(0),
                  gemm.depth);
  if (is_gated(layer.activation)) {
    hopper::glu_gemm(launch_for(saved), gemm, gate_of(layer.activation), pointer(saved),
                     after.output());
  } else {
    hopper::gelu_gemm(launch_for(saved), gemm, pointer(layer.up.bias.value), pointer(saved),
                      after.output());
  }
  return saved;
}

void back_through_activation(const Operand& dy, Operand down, const FeedForward& layer,
                             const at::Tensor& saved, const Operand& gradient,
                             const at::Tensor& after) {
  down.values = down.is_fp8() ? down.transposed : transposed(down.values);
  const hopper::Gemm gemm = gemm_of(dy, down, down.values.size(0));
  const Span span(label("input gradient", layer.activation).c_str(), gemm.rows, gemm.columns,
                  gemm.depth);
  if (is_gated(layer.activation)) {
    hopper::glu_gradient_gemm(launch_for(saved), gemm, gate_of(layer.activation), pointer(saved),
                              gradient.output(), pointer(after));
  } else {
    hopper::gelu_gradient_gemm(
        launch_for(saved), gemm, pointer(saved), gradient.output(),
        SumInto(layer.up.bias, hopper::sums_per_column(gemm.rows)).argument());
  }
}

LogitGradient logit_gradient(const at::Tensor& hidden, const Head& head, const at::Tensor& targets,
                             const at::Tensor& scale, const at::Tensor& losses) {
  const hopper::Gemm gemm = gemm_of({hidden}, {head.weight.value}, head.weight.value.size(0));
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
