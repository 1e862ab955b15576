#include "models/ops/gemm.h"

#include <ATen/ATen.h>

#include "models/ops/kernel_arguments.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

// MKL leaves an AMD core's AVX-512 unused. Elsewhere it is the faster one: with AVX2 alone, oneDNN
// takes over three times as long for a weight's gradient.
bool onednn_beats_mkl() { return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f"); }

}  // namespace

at::Tensor reference_gemm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias) {
  constexpr std::int64_t kWorthConvolving = 1 << 24;  // multiplications
  const auto [rows, in] = extent_of(x);
  if (!x.is_cpu() || !onednn_beats_mkl() || x.scalar_type() != at::kFloat || rows < 16 ||
      rows * weight.numel() < kWorthConvolving) {
    return at::linear(x, weight, bias);
  }
  // As a 1 x 1 convolution it goes to oneDNN.
  const at::Tensor image = x.reshape({1, rows, 1, in}).permute({0, 3, 1, 2});
  std::vector<std::int64_t> shape = x.sizes().vec();
  shape.back() = weight.size(0);
  return at::conv2d(image, weight.view({-1, in, 1, 1}), bias).permute({0, 2, 3, 1}).reshape(shape);
}

LinearGemms::LinearGemms(const Weight& weight)
    : weight_(weight), operand_(Operand::of(weight.value, weight.fp8_scales, Role::kWeight)) {}

Operand LinearGemms::input(const at::Tensor& x, const Operand& cast) const {
  return cast.is_fp8() ? cast : Operand::of(x, weight_.fp8_scales, Role::kInput);
}

Operand LinearGemms::gradient(const at::Tensor& dy, const at::Tensor& dbias) const {
  return Operand::of(dy, weight_.fp8_scales, Role::kGradient, dbias);
}

Operand LinearGemms::empty_input(const at::Tensor& like) const {
  return Operand::empty(like, weight_.value.size(1), weight_.fp8_scales, Role::kInput);
}

Operand LinearGemms::empty_gradient(const at::Tensor& like) const {
  return Operand::empty(like, weight_.value.size(0), weight_.fp8_scales, Role::kGradient);
}

void LinearGemms::multiply(const char* name, const Operand& a, const Operand& b,
                           kernels::Matmul gemm) const {
  gemm.a_scale = a.output().scale;
  gemm.b_scale = b.output().scale;
  gemm.a_is_gradient = a.role == Role::kGradient;
  const Span span(name, gemm.rows, gemm.columns, gemm.depth);
  const at::Tensor workspace =
      at::empty({kernels::kMatmulWorkspaceBytes}, weight_.value.options().dtype(at::kByte));
  kernels::matmul(launch_for(weight_.value), gemm, workspace.data_ptr(), weight_.autotuner);
}

at::Tensor LinearGemms::forward(const Operand& x, const at::Tensor& bias,
                                const at::Tensor& residual) const {
  at::Tensor y = empty_rows(x.values, weight_.value.size(0), weight_.value.scalar_type());
  multiply("product", x, operand_,
           {.rows = extent_of(y).rows,
            .columns = y.size(-1),
            .depth = weight_.value.size(1),
            .a = pointer(x.values),
            .b = pointer(operand_.values),
            .b_transposed = true,
            .bias = pointer(bias),
            .addend = pointer(residual),
            .out = pointer(y)});
  return y;
}

void LinearGemms::add_weight_gradient(const Operand& x, const Operand& dy) const {
  const bool fp8 = dy.is_fp8();
  multiply("weight gradient", dy, x,
           {.rows = weight_.value.size(0),
            .columns = weight_.value.size(1),
            .depth = fp8 ? dy.transposed.size(1) : extent_of(dy.values).rows,
            .a = pointer(fp8 ? dy.transposed : dy.values),
            .a_transposed = !fp8,
            .b = pointer(fp8 ? x.transposed : x.values),
            .b_transposed = fp8,
            .addend = pointer(weight_.gradient),
            .out = pointer(weight_.gradient),
            .fp32_out = true});
}

at::Tensor LinearGemms::input_gradient(const Operand& dy, at::Tensor dx) const {
  if (!dx.defined()) dx = empty_rows(dy.values, weight_.value.size(1), weight_.value.scalar_type());
  multiply("input gradient", dy, operand_,
           {.rows = extent_of(dx).rows,
            .columns = dx.size(-1),
            .depth = weight_.value.size(0),
            .a = pointer(dy.values),
            .b = pointer(dy.is_fp8() ? operand_.transposed : operand_.values),
            .b_transposed = dy.is_fp8(),
            .out = pointer(dx)});
  return dx;
}

at::Tensor LinearGemms::backward(const Operand& x, const Operand& dy, at::Tensor dx) const {
  add_weight_gradient(x, dy);
  return input_gradient(dy, std::move(dx));
}

LinearGemms LinearGemms::for_backward() const {
  LinearGemms kept = *this;
  kept.operand_ = operand_.for_backward();
  return kept;
}

}  // namespace trainyard::ops
