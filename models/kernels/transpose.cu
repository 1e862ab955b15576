#include "models/kernels/dispatch.cuh"
#include "models/kernels/transpose.h"

namespace trainyard::kernels {
namespace {

constexpr int kSide = 8;
constexpr int kAcross = 8;
constexpr int kDown = 16;

// A thread turns a square in its registers. A warp reads runs of 128 bytes and writes runs of 64.
__global__ void transpose_kernel(Extent extent, const __half* x, __half* transposed) {
  const std::int64_t left = (blockIdx.x * kAcross + threadIdx.x) * kSide;
  const std::int64_t top = (blockIdx.y * kDown + threadIdx.y) * kSide;
  if (left >= extent.columns || top >= extent.rows) return;
  Pack<__half, kSide> rows[kSide];
#pragma unroll
  for (int r = 0; r < kSide; ++r) rows[r] = load<kSide>(x + (top + r) * extent.columns + left);
#pragma unroll
  for (int c = 0; c < kSide; ++c) {
    Pack<__half, kSide> column;
#pragma unroll
    for (int r = 0; r < kSide; r += 2) {
      column.pairs[r / 2] =
          __byte_perm(rows[r].pairs[c / 2], rows[r + 1].pairs[c / 2], c % 2 == 0 ? 0x5410 : 0x7632);
    }
    store(transposed + (left + c) * extent.rows + top, column);
  }
}

}  // namespace

void transpose(Launch launch, Extent extent, const void* x, void* transposed) {
  const dim3 grid(ceil_div(extent.columns, kAcross * kSide), ceil_div(extent.rows, kDown * kSide));
  transpose_kernel<<<grid, dim3(kAcross, kDown), 0, launch.stream>>>(
      extent, static_cast<const __half*>(x), static_cast<__half*>(transposed));
  check_launch("transpose");
}

}  // namespace trainyard::kernels
