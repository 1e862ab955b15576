#pragma once

#include "models/ops/weight.h"

// An fp32 GEMM with a weight that is stored in bf16, on the tensor cores. Each fp32 input is the
// sum of three bf16 values, whose products with the weight are exact, and they are summed in fp32.
namespace trainyard::ops {

// Whether the weight allows it, and x has enough rows to gain.
bool fits_split_gemm(const at::Tensor& x, const Weight& weight);

// x weight', outside autograd.
at::Tensor split_gemm(const at::Tensor& x, const Weight& weight);

}  // namespace trainyard::ops
