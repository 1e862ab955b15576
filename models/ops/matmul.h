#pragma once

#include <ATen/core/Tensor.h>

#include "models/kernels/matmul.h"

// cuBLASLt's GEMMs, outside autograd. `name` is for a profile.
namespace trainyard::ops {

// `like` has the working type and the device.
void run_matmul(const char* name, const at::Tensor& like, const kernels::Matmul& gemm,
                kernels::GemmAutotuner* autotuner);

// a b + addend, which may be undefined. The factors are dense matrices, or transposes of such.
at::Tensor matmul(const char* name, const at::Tensor& a, const at::Tensor& b,
                  kernels::GemmAutotuner* autotuner, const at::Tensor& addend = {});
// Adds a b to an fp32 total.
void add_matmul(const char* name, const at::Tensor& a, const at::Tensor& b,
                kernels::GemmAutotuner* autotuner, const at::Tensor& total);

// As at::baddbmm, but `addend` may be undefined.
at::Tensor batched_matmul(const char* name, const at::Tensor& a, const at::Tensor& b,
                          const at::Tensor& addend, float beta, float alpha);

}  // namespace trainyard::ops
