#pragma once

#include "models/kernels/launch.h"

// Writes the matrix that a GEMM multiplies by: a frozen weight, dequantized if need be, with its
// LoRA update folded in.
namespace trainyard::kernels {

constexpr std::int64_t kNf4Block = 64;            // values that share an absmax
constexpr std::int64_t kNf4NestedBlock = 256;     // absmaxes that share a scale
constexpr std::int64_t kMaterializeMultiple = 8;  // of the columns

// Above 128, the adapter's own GEMMs are the better place for its work.
constexpr bool is_foldable_rank(std::int64_t rank) { return rank % 4 == 0 && rank <= 128; }

// As in ops::Nf4.
struct Nf4Matrix {
  const std::uint8_t* packed;
  const float* levels;
  const float* scales;
  const std::uint8_t* codes;  // null without double quantization, as are the next
  const float* code_levels;
  const float* offset;
};

// scale x b [rows, rank] x a [rank, columns]. A rank of 0 adds nothing.
//
// Rounded to the nearest bf16, a small update would vanish. So the sum is dithered by a fixed
// pattern, which keeps the update in the mean, and keeps a bf16 weight whose update is 0.
struct LowRankUpdate {
  const void* a = nullptr;
  const void* b = nullptr;
  std::int64_t rank = 0;
  float scale = 0;
};

// An update needs a 16-bit type, and Ampere or later.
bool can_fold(Type type);

void fold(Launch launch, Extent extent, const void* weight, LowRankUpdate update, void* out);
void dequantize(Launch launch, Extent extent, Nf4Matrix weight, LowRankUpdate update, void* out);

}  // namespace trainyard::kernels
