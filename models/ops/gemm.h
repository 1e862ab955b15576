#pragma once

#include "models/kernels/matmul.h"
#include "models/ops/operand.h"
#include "models/ops/weight.h"

// The GEMMs of a linear layer. x is [..., in], weight [out, in] and dy [..., out].
namespace trainyard::ops {

// x weight' + bias in plain LibTorch, which autograd differentiates.
at::Tensor reference_gemm(const at::Tensor& x, const at::Tensor& weight,
                          const at::Tensor& bias = {});

// The fused path's, in FP8 if the weight has scales. They take dense tensors, outside autograd.
class LinearGemms {
 public:
  explicit LinearGemms(const Weight& weight);

  // `cast` serves instead if it is in FP8; see LayerInput.
  [[nodiscard]] Operand input(const at::Tensor& x, const Operand& cast = {}) const;
  // If `dbias` is defined, dy's sums over the rows are added to it.
  [[nodiscard]] Operand gradient(const at::Tensor& dy, const at::Tensor& dbias = {}) const;
  // With the rows of `like`, for a kernel to fill.
  [[nodiscard]] Operand empty_input(const at::Tensor& like) const;
  [[nodiscard]] Operand empty_gradient(const at::Tensor& like) const;

  // x weight' + bias + residual. The last two may be undefined.
  [[nodiscard]] at::Tensor forward(const Operand& x, const at::Tensor& bias = {},
                                   const at::Tensor& residual = {}) const;
  // Adds dy' x to the weight's fp32 gradient.
  void add_weight_gradient(const Operand& x, const Operand& dy) const;
  // dy weight, in `dx` if that is given.
  at::Tensor input_gradient(const Operand& dy, at::Tensor dx = {}) const;
  // Both, the input's last so that the next kernel finds it in the cache.
  at::Tensor backward(const Operand& x, const Operand& dy, at::Tensor dx = {}) const;

  // Without what only forward reads.
  [[nodiscard]] LinearGemms for_backward() const;

 private:
  void multiply(const char* name, const Operand& a, const Operand& b, kernels::Matmul gemm) const;

  Weight weight_;
  Operand operand_;
};

}  // namespace trainyard::ops
