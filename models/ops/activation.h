#pragma once

#include "models/ops/feed_forward.h"
#include "models/ops/operand.h"

// gelu(x + bias) in GPT-2's tanh form, or silu(gate) * up for x with both side by side. GELU takes
// the bias, because its backward kernel can sum the bias's gradient in passing.
namespace trainyard::ops {

// In plain LibTorch, which autograd differentiates.
at::Tensor reference_activation(Activation activation, const at::Tensor& x, const Weight& bias);

// The kernels, outside autograd.
void activate(Activation activation, const at::Tensor& x, const Weight& bias, const Operand& y);
void activation_gradient(Activation activation, const at::Tensor& x, const Weight& bias,
                         const at::Tensor& dy, const Operand& dx);

}  // namespace trainyard::ops
