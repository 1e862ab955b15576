#pragma once

#include "models/kernels/launch.h"

namespace trainyard::kernels {

// An FP8 GEMM needs its depth in multiples of this.
constexpr std::int64_t kFp8Multiple = 16;
constexpr int kFirstWithFp8 = 89;

// One for each FP8 matrix, on the device. A step casts by the scale that earlier steps suggest, and
// only notes what it meets, so that no matrix is read twice.
struct alignas(16) Fp8Scale {
  float unit;  // what a stored 1 stands for
  float amax;  // the largest magnitude of late, which the unit comes from
  float seen;  // the largest since the last update
};

// Where a kernel puts a matrix that GEMMs will read: in the working type, or with a scale in
// FP8. Hopper's FP8 GEMMs read both factors along the depth, so a weight's gradient needs the
// transpose too.
struct Output {
  void* values = nullptr;
  void* transposed = nullptr;  // [columns, rows padded with zeros to kFp8Multiple]; optional
  Fp8Scale* scale = nullptr;
  bool is_gradient = false;  // e5m2, for its range; all else is e4m3
  void* uncast = nullptr;    // beside FP8, the same in bf16; optional
};

void cast(Launch launch, Extent extent, const void* x, Output out, ColumnSum sum);

}  // namespace trainyard::kernels
