#pragma once

#include "models/ops/projection.h"

// LoRA's own GEMMs. A projection's adapters work as one: u = x A' has a rank's worth of columns for
// each, and their Bs lie on the diagonal of one matrix. x is [tokens, in].
namespace trainyard::ops {

// y + the adapter's output, in plain LibTorch, which autograd differentiates.
at::Tensor add_adapter(const at::Tensor& y, const at::Tensor& x, const Adapter& adapter);

// The fused path's. They take dense tensors, outside autograd.
class AdapterGemms {
 public:
  explicit AdapterGemms(const Projection& projection);

  // The adapter's output, plus `residual` if that is defined. Backward can then reuse u.
  [[nodiscard]] at::Tensor forward(const at::Tensor& x, const at::Tensor& residual);
  // Adds to the gradients of A and B.
  void add_gradients(const at::Tensor& x, const at::Tensor& dy);
  // After those: the adapter's share of x's gradient.
  [[nodiscard]] at::Tensor input_gradient() const;

 private:
  // With dropout each adapter has an input of its own, and else all form one group.
  [[nodiscard]] std::vector<at::Tensor> by_group(const at::Tensor& all, int dimension) const;
  [[nodiscard]] at::Tensor dropped(const at::Tensor& x, std::size_t group,
                                   const at::Tensor& residual = {}) const;
  [[nodiscard]] at::Tensor project(const at::Tensor& x) const;

  Adapter adapter_;
  std::int64_t rows_;
  at::Tensor u_;
  at::Tensor du_;
};

}  // namespace trainyard::ops
