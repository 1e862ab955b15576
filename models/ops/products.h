#pragma once

#include "models/ops/weight.h"

// The matrix products of a linear layer. x is [..., in], weight [out, in] and dy [..., out].
namespace trainyard::ops {

// x weight' + bias in plain LibTorch, which autograd differentiates.
at::Tensor reference_product(const at::Tensor& x, const at::Tensor& weight,
                             const at::Tensor& bias = {});

// The fused path's follow. They take dense tensors, and are outside autograd.

// x weight' + bias + residual. The last two may be undefined.
at::Tensor forward_product(const at::Tensor& x, const at::Tensor& weight,
                           const at::Tensor& bias = {}, const at::Tensor& residual = {});

// Adds dy' x to the weight's fp32 gradient and returns dy weight, in `dx` if that is given.
at::Tensor backward_products(const at::Tensor& x, const Weight& weight, const at::Tensor& dy,
                             at::Tensor dx = {});

}  // namespace trainyard::ops
