#include "models/ops/products.h"

#include <ATen/ATen.h>

#include "models/kernels/matmul.h"
#include "models/ops/kernel_arguments.h"

namespace trainyard::ops {
namespace {

void multiply(const at::Tensor& like, const kernels::Matmul& product) {
  const at::Tensor workspace =
      at::empty({kernels::kMatmulWorkspaceBytes}, like.options().dtype(at::kByte));
  kernels::matmul(launch_for(like), product, workspace.data_ptr());
}

// MKL leaves an AMD core's AVX-512 unused. Elsewhere it is the faster one: with AVX2 alone, oneDNN
// takes over three times as long for a weight's gradient.
bool onednn_beats_mkl() { return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f"); }

}  // namespace

at::Tensor reference_product(const at::Tensor& x, const at::Tensor& weight,
                             const at::Tensor& bias) {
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

at::Tensor forward_product(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                           const at::Tensor& residual) {
  std::vector<std::int64_t> shape = x.sizes().vec();
  shape.back() = weight.size(0);
  at::Tensor y = x.new_empty(shape);
  multiply(x, {.rows = extent_of(x).rows,
               .columns = weight.size(0),
               .depth = weight.size(1),
               .a = pointer(x),
               .b = pointer(weight),
               .b_transposed = true,
               .bias = pointer(bias),
               .addend = pointer(residual),
               .out = pointer(y)});
  return y;
}

at::Tensor backward_products(const at::Tensor& x, const Weight& weight, const at::Tensor& dy,
                             at::Tensor dx) {
  const auto [rows, in] = extent_of(x);
  const std::int64_t out = weight.value.size(0);
  if (!dx.defined()) dx = at::empty_like(x);
  multiply(x, {.rows = out,
               .columns = in,
               .depth = rows,
               .a = pointer(dy),
               .a_transposed = true,
               .b = pointer(x),
               .addend = pointer(weight.gradient),
               .out = pointer(weight.gradient),
               .fp32_out = true});
  // Last, so that the next kernel finds dx in the cache.
  multiply(x, {.rows = rows,
               .columns = in,
               .depth = out,
               .a = pointer(dy),
               .b = pointer(weight.value),
               .out = pointer(dx)});
  return dx;
}

}  // namespace trainyard::ops
