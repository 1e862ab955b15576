#include "models/ops/gemm.h"

#include <ATen/ATen.h>

#include "models/ops/kernel_arguments.h"
#include "models/ops/materialize.h"
#include "models/ops/matmul.h"
#include "models/ops/split_gemm.h"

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

LinearGemms::LinearGemms(const Projection& projection) : projection_(projection) {
  const Weight& weight = projection.weight;
  if (weight.fp8_scales.defined()) {
    in_fp8_ = weight.in_fp8 ? *weight.in_fp8
                            : Operand::of(weight.value, {weight.fp8_scales}, Role::kWeight);
  }
  if (projection.adapter.defined()) adapter_.emplace(projection);
}

Operand LinearGemms::matrix() const {
  return in_fp8_.is_fp8() ? in_fp8_ : Operand{materialize(projection_), {}, {}, Role::kWeight};
}

Operand LinearGemms::input(const at::Tensor& x, const Operand& cast) const {
  return cast.is_fp8() ? cast : Operand::of(x, projection_.fp8_forms(), Role::kInput);
}

Operand LinearGemms::gradient(const at::Tensor& dy, const at::Tensor& dbias) const {
  return Operand::of(dy, projection_.fp8_forms(), Role::kGradient, dbias);
}

Operand LinearGemms::empty_input(const at::Tensor& like) const {
  return Operand::empty(like, projection_.weight.value.size(1), projection_.fp8_forms(),
                        Role::kInput);
}

Operand LinearGemms::empty_gradient(const at::Tensor& like) const {
  return Operand::empty(like, projection_.weight.value.size(0), projection_.fp8_forms(),
                        Role::kGradient);
}

void LinearGemms::multiply(const char* name, const Operand& a, const Operand& b,
                           kernels::Matmul gemm) const {
  gemm.a_scale = a.output().scale;
  gemm.b_scale = b.output().scale;
  gemm.a_is_gradient = a.role == Role::kGradient;
  run_matmul(name, projection_.weight.value, gemm, projection_.weight.autotuner);
}

at::Tensor LinearGemms::forward(const Operand& x, const at::Tensor& bias,
                                const at::Tensor& residual) {
  const at::Tensor& weight = projection_.weight.value;
  const bool is_apart = adapter_ && !projection_.adapter.folds;
  if (fits_split_gemm(x.values, projection_.weight)) {
    at::Tensor y = split_gemm(x.values, projection_.weight);
    const at::Tensor addend = is_apart ? adapter_->forward(x.values, residual) : residual;
    if (bias.defined()) y += bias;
    return addend.defined() ? y.add_(addend.view_as(y)) : y;
  }
  at::Tensor y = is_apart ? adapter_->forward(x.in_working_type(), residual)
                          : empty_rows(x.values, weight.size(0), weight.scalar_type());
  const Operand w = matrix();
  multiply("product", x, w,
           {.rows = extent_of(y).rows,
            .columns = y.size(-1),
            .depth = weight.size(1),
            .a = pointer(x.values),
            .b = pointer(w.values),
            .b_transposed = true,
            .bias = pointer(bias),
            .addend = pointer(is_apart ? y : residual),
            .out = pointer(y)});
  return y;
}

void LinearGemms::add_weight_gradients(const Operand& x, const Operand& dy) {
  if (adapter_) adapter_->add_gradients(x.in_working_type(), dy.in_working_type());
  const at::Tensor& gradient = projection_.weight.gradient;
  if (!gradient.defined()) return;
  const bool fp8 = dy.is_fp8();
  multiply("weight gradient", dy, x,
           {.rows = gradient.size(0),
            .columns = gradient.size(1),
            .depth = fp8 ? dy.transposed.size(1) : extent_of(dy.values).rows,
            .a = pointer(fp8 ? dy.transposed : dy.values),
            .a_transposed = !fp8,
            .b = pointer(fp8 ? x.transposed : x.values),
            .b_transposed = fp8,
            .addend = pointer(gradient),
            .factors = pointer<float>(projection_.weight.gradient_factors),
            .out = pointer(gradient),
            .fp32_out = true});
}

at::Tensor LinearGemms::backward(const Operand& x, const Operand& dy, at::Tensor dx) {
  add_weight_gradients(x, dy);
  const at::Tensor& weight = projection_.weight.value;
  const at::Tensor addend =
      adapter_ && !projection_.adapter.folds ? adapter_->input_gradient() : at::Tensor();
  if (!dx.defined())
    dx = addend.defined() ? addend : empty_rows(dy.values, weight.size(1), weight.scalar_type());
  const Operand w = matrix();
  multiply("input gradient", dy, w,
           {.rows = extent_of(dx).rows,
            .columns = dx.size(-1),
            .depth = weight.size(0),
            .a = pointer(dy.values),
            .b = pointer(dy.is_fp8() ? w.transposed : w.values),
            .b_transposed = dy.is_fp8(),
            .addend = pointer(addend),
            .out = pointer(dx)});
  return dx;
}

LinearGemms LinearGemms::for_backward() const {
  LinearGemms kept = *this;
  kept.in_fp8_ = in_fp8_.for_backward();
  return kept;
}

}  // namespace trainyard::ops
