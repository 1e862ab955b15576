#pragma once

#include "models/kernels/activation.h"
#include "models/ops/activation_kind.h"
#include "models/ops/operand.h"
#include "models/ops/weight.h"

// gelu(x + bias), or a gated activation of x with gate and up side by side. GELU alone takes the
// bias, because its backward kernel can sum the bias's gradient in passing.
namespace trainyard::ops {

inline kernels::Gate gate_of(Activation activation) {
  return activation == Activation::kGeGlu ? kernels::Gate::kGelu : kernels::Gate::kSilu;
}

// In plain LibTorch, which autograd differentiates.
at::Tensor reference_activation(Activation activation, const at::Tensor& x, const Weight& bias);

// The kernels, outside autograd.
void activate(Activation activation, const at::Tensor& x, const Weight& bias, const Operand& y);
void activation_gradient(Activation activation, const at::Tensor& x, const Weight& bias,
                         const at::Tensor& dy, const Operand& dx);

}  // namespace trainyard::ops
