#pragma once

#include "models/kernels/pack.cuh"
#include "models/kernels/reduce.cuh"

// For the norms, whose blocks hold a row along threadIdx.x and several rows along threadIdx.y.
namespace trainyard::kernels {

constexpr int kRowThreads = 512;  // the most of a block

// Sums over threadIdx.x. Callers alternate `slot`, which makes one barrier a call enough.
__device__ inline float2 sum_across_row(float2 value, int slot) {
  __shared__ float2 of_warp[2][kRowThreads / kWarp];
  const unsigned warps = blockDim.x / kWarp;
  float2* of_row = of_warp[slot] + threadIdx.y * warps;
  value = {warp_reduce<Sum>(value.x), warp_reduce<Sum>(value.y)};
  if (threadIdx.x % kWarp == 0) of_row[threadIdx.x / kWarp] = value;
  __syncthreads();
  float2 total{};
  for (unsigned warp = 0; warp < warps; ++warp) {
    total.x += of_row[warp].x;
    total.y += of_row[warp].y;
  }
  return total;
}

// Sums over threadIdx.y, and stores the block's line of partial sums.
template <int N>
__device__ void store_partial_sums(Floats<N> sums, float* line, int column, int width) {
  __shared__ float tile[N][kRowThreads];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < N; ++i) tile[i][threadIdx.y * blockDim.x + threadIdx.x] = sums[i];
  __syncthreads();
  if (threadIdx.y != 0 || column >= width) return;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    for (unsigned y = 1; y < blockDim.y; ++y) sums[i] += tile[i][y * blockDim.x + threadIdx.x];
    line[column + i] = sums[i];
  }
}

}  // namespace trainyard::kernels
