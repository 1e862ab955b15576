#pragma once

#include "models/ops/projection.h"

// A compressed matrix exists in the working type only while a GEMM reads it.
namespace trainyard::ops {

// x weight' in plain LibTorch, a few rows of a compressed weight at a time, also in backward.
at::Tensor compressed_gemm(const at::Tensor& x, const Weight& weight);

// Whether the adapter can be folded into the weight. FP8 and dropout need it apart.
bool can_fold(const Projection& projection);

// The weight as the fused GEMMs take it: dense, and with the adapter if that folds.
at::Tensor materialize(const Projection& projection);

}  // namespace trainyard::ops
