#pragma once

#include "models/kernels/fp8.h"

namespace trainyard::kernels {

// The backward kernel keeps a row in one block's registers.
constexpr std::int64_t kMaxNormWidth = 8192;

struct NormOptions {
  float epsilon;
  float weight_offset;  // the gain is this plus the weight
};

// LayerNorm where there is a bias, RMSNorm where it is null. Outside FP8, `residual` is added to
// the result unless it is null.
// `statistics` is [rows, 2]: the mean (0 for RMSNorm) and the reciprocal standard deviation.
void norm_forward(Launch launch, Extent extent, const void* x, const void* weight, const void* bias,
                  NormOptions options, const void* residual, Output y, float* statistics);

// dx = the norm's gradient + dresidual, which may be null. An empty `dbias` means RMSNorm.
void norm_backward(Launch launch, Extent extent, const void* x, const void* weight,
                   NormOptions options, const float* statistics, const void* dy,
                   const void* dresidual, void* dx, ColumnSum dweight, ColumnSum dbias);

}  // namespace trainyard::kernels
