#include "models/kernels/hopper/gemm.cuh"
#include "models/kernels/hopper/tensor_map.cuh"

namespace trainyard::kernels::hopper {
namespace {

// So much of a is worked through at a time, to stay in the L2 cache while b passes by.
constexpr std::int64_t kBandBytes = std::int64_t{8} << 20;

// A transposed store needs neighbouring rows in one thread, so in FP8 row 32 w + 4 g + 2 h + e of a
// tile arrives as row 64 h + 16 w + 8 e + g.
CUtensorMap map_of_a(Gemm gemm, cuuint64_t depth) {
  const cuuint64_t rows = gemm.rows;
  const cuuint64_t row = depth * sizeof(Bf16);
  if (gemm.a_scale == nullptr)
    return map_of<2>(gemm.a, {depth, rows}, {row}, {kStepDepth, kTileHeight});
  return map_of<5>(gemm.a, {depth, 8, 2, rows / kFp8RowMultiple, 2},
                   {4 * row, row, kFp8RowMultiple * row, 2 * row},
                   {kStepDepth, 8, 2, kTileHeight / kFp8RowMultiple, 2});
}

}  // namespace

Plan plan_for(Gemm gemm, int parts) {
  // The copies take two values in FP8 for one in bf16.
  const cuuint64_t depth = gemm.a_scale == nullptr ? gemm.depth : gemm.depth / 2;
  const cuuint64_t row = depth * sizeof(Bf16);
  const int width = kTileWidth / parts;
  // Row 8 q + 2 j + e of each strip of b arrives as row 8 j + 2 q + e, whose sums lane q holds.
  return {
      map_of_a(gemm, depth),
      map_of<5>(gemm.b, {depth, 2, 4, 4, static_cast<cuuint64_t>(parts * gemm.columns / kStrip)},
                {row, 8 * row, 2 * row, kStrip * row},
                {kStepDepth, 2, 4, 4, kTileWidth / kPair / kStrip}),
      {.rows = static_cast<int>(gemm.rows),
       .columns = static_cast<int>(gemm.columns),
       .steps = static_cast<int>(ceil_div(depth, kStepDepth)),
       .tile_width = width,
       .second_half = parts == 1 ? kTileWidth / kPair : static_cast<int>(gemm.columns),
       .pairs_down = static_cast<int>(ceil_div(gemm.rows, kPair * kTileHeight)),
       .across = static_cast<int>(ceil_div(gemm.columns, width)),
       .band = static_cast<int>(
           std::clamp<std::int64_t>(kBandBytes / (kPair * kTileHeight * row), 1, 64))}};
}

}  // namespace trainyard::kernels::hopper
