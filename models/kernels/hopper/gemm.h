#pragma once

#include "models/kernels/activation.h"

// GEMMs in bf16 or FP8 that finish their result in registers, which saves writing it and reading
// it back. They run on Hopper alone.
namespace trainyard::kernels::hopper {

// a [rows, depth] x b [columns, depth]'. The columns are a multiple of kColumnMultiple, and the
// depth of kDepthMultiple.
struct Gemm {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  const void* a;
  const void* b;
  // With these, a and b are in FP8, and so is the Output, with its transpose. The rows are then a
  // multiple of kFp8RowMultiple.
  const Fp8Scale* a_scale = nullptr;
  const Fp8Scale* b_scale = nullptr;
};

constexpr std::int64_t kColumnMultiple = 32;
constexpr std::int64_t kDepthMultiple = 8;
constexpr std::int64_t kFp8RowMultiple = 32;

// A warp group works on a tile of this size at a time.
constexpr int kTileHeight = 128;
constexpr int kTileWidth = 192;

// How many partial sums a GEMM leaves for each column, or for each row.
constexpr std::int64_t sums_per_column(std::int64_t rows) {
  return (rows + kTileHeight - 1) / kTileHeight * 4;
}
constexpr std::int64_t sums_per_row(std::int64_t columns) {
  return (columns + kTileWidth - 1) / kTileWidth;
}

// An activation's GEMM fills `saved` for its gradient's GEMM, in a layout of their own. It takes
// saved_bytes() for every 8 values of y, and its rows are padded to whole tiles.
constexpr int saved_bytes(bool gated, bool fp8) {
  if (gated) return fp8 ? 20 : 32;
  return fp8 ? 8 : 16;
}

// y = gelu(z), where z is the GEMM's result + bias.
void gelu_gemm(Launch launch, Gemm gemm, const void* bias, void* saved, Output y);
// With dy the GEMM's result. The scratch of `dbias` is [sums_per_column, columns].
void gelu_gradient_gemm(Launch launch, Gemm gemm, void* saved, Output dz, ColumnSum dbias);

// b has twice the GEMM's columns as rows: those of the gates, then those of the ups.
void glu_gemm(Launch launch, Gemm gemm, Gate gate, void* saved, Output y);
// With dy the GEMM's result. In bf16 it gives y again, so that y need not be kept.
void glu_gradient_gemm(Launch launch, Gemm gemm, Gate gate, void* saved, Output dgate_up, void* y);

// The gradient of *scale x the summed cross-entropy, as factors[r] x unscaled[r, :]. Left in this
// form, it needs no pass over the logits once their sums are known.
struct SoftmaxGradient {
  const std::int32_t* targets;  // negative: the row does not count
  const float* scale;
  float* losses;
  void* unscaled;  // [rows, columns], 0 past the vocabulary
  float* factors;  // [rows]
  void* scaled_a;  // factors[r] x a[r, :]
  float* scratch;  // [sums_per_row + 1, rows]
};

void softmax_gradient_gemm(Launch launch, Gemm gemm, std::int64_t vocabulary, SoftmaxGradient out);

}  // namespace trainyard::kernels::hopper
