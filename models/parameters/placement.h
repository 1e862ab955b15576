#pragma once

#include "models/ops/weight.h"

namespace trainyard::models {

// Where and how a model computes.
struct Placement {
  at::Device device = at::kCPU;
  at::ScalarType precision = at::kFloat;
  ops::Backend backend = ops::Backend::kReference;
  bool fp8 = false;  // for the GEMMs of training, beside a precision of bf16
  bool has_hopper_kernels = false;
  bool has_bf16_gemm = false;  // on tensor cores, for the fused path
  bool uses_graphs = false;
};

}  // namespace trainyard::models
