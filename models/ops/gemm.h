#pragma once

#include <optional>

#include "models/kernels/matmul.h"
#include "models/ops/adapter.h"
#include "models/ops/operand.h"

// The GEMMs of a linear layer. x is [..., in], weight [out, in] and dy [..., out].
namespace trainyard::ops {

// x weight' + bias in plain LibTorch, which autograd differentiates.
at::Tensor reference_gemm(const at::Tensor& x, const at::Tensor& weight,
                          const at::Tensor& bias = {});

// The fused path's, in FP8 if the weight has scales. They take dense tensors, outside autograd.
class LinearGemms {
 public:
  explicit LinearGemms(const Projection& projection);

  // `cast` serves instead if it is in FP8; see LayerInput.
  [[nodiscard]] Operand input(const at::Tensor& x, const Operand& cast = {}) const;
  // If `dbias` is defined, dy's sums over the rows are added to it.
  [[nodiscard]] Operand gradient(const at::Tensor& dy, const at::Tensor& dbias = {}) const;
  // With the rows of `like`, for a kernel to fill.
  [[nodiscard]] Operand empty_input(const at::Tensor& like) const;
  [[nodiscard]] Operand empty_gradient(const at::Tensor& like) const;

  // The weight as the GEMMs read it.
  [[nodiscard]] Operand matrix() const;

  // x weight' + bias + the adapter's output + residual. `bias` and `residual` may be undefined.
  [[nodiscard]] at::Tensor forward(const Operand& x, const at::Tensor& bias = {},
                                   const at::Tensor& residual = {});
  // Adds to the fp32 gradients of the weight, unless it is frozen, and of the adapter.
  void add_weight_gradients(const Operand& x, const Operand& dy);
  // Those, and then x's gradient, which the next kernel finds in the cache. It goes into `dx` if
  // that is given.
  at::Tensor backward(const Operand& x, const Operand& dy, at::Tensor dx = {});

  // Without what only forward reads.
  [[nodiscard]] LinearGemms for_backward() const;

 private:
  void multiply(const char* name, const Operand& a, const Operand& b, kernels::Matmul gemm) const;

  Projection projection_;
  Operand in_fp8_;  // the weight
  std::optional<AdapterGemms> adapter_;
};

}  // namespace trainyard::ops
