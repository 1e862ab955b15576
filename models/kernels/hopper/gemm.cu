#include "models/kernels/hopper/gemm.cuh"
#include "models/kernels/hopper/tensor_map.cuh"

namespace trainyard::kernels::hopper {
namespace {

// So much of a is worked through at a time, to stay in the L2 cache while b passes by.
constexpr std::int64_t kBandBytes = std::int64_t{8} << 20;

}  // namespace

Plan plan_for(Gemm gemm, int parts) {
  const cuuint64_t depth = gemm.depth;
  const cuuint64_t row = depth * sizeof(Bf16);
  const int width = kTileWidth / parts;
  // Row 8 q + 2 j + e of each strip of b arrives as row 8 j + 2 q + e, whose sums lane q holds.
  return {
      map_of<2>(gemm.a, {depth, static_cast<cuuint64_t>(gemm.rows)}, {row},
                {kStepDepth, kTileHeight}),
      map_of<5>(gemm.b, {depth, 2, 4, 4, static_cast<cuuint64_t>(parts * gemm.columns / kStrip)},
                {row, 8 * row, 2 * row, kStrip * row},
                {kStepDepth, 2, 4, 4, kTileWidth / kPair / kStrip}),
      {.rows = static_cast<int>(gemm.rows),
       .columns = static_cast<int>(gemm.columns),
       .steps = static_cast<int>(ceil_div(gemm.depth, kStepDepth)),
       .tile_width = width,
       .second_half = parts == 1 ? kTileWidth / kPair : static_cast<int>(gemm.columns),
       .pairs_down = static_cast<int>(ceil_div(gemm.rows, kPair * kTileHeight)),
       .across = static_cast<int>(ceil_div(gemm.columns, width)),
       .band = static_cast<int>(
           std::clamp<std::int64_t>(kBandBytes / (kPair * kTileHeight * row), 1, 64))}};
}

}  // namespace trainyard::kernels::hopper
