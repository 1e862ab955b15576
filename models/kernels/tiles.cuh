#pragma once

#include <algorithm>

#include "models/kernels/column_sum.h"
#include "models/kernels/dispatch.cuh"
#include "models/kernels/reduce.cuh"

// The frame of every element-wise kernel. A thread keeps its N columns and walks down the rows,
// so a bias gradient is a running sum in registers. A body has two parts, which lets the frame
// start several loads before it waits for one:
//   read(row, column)          loads the inputs
//   write(row, column, inputs) stores the outputs, and returns Floats<N> if they are to be summed
namespace trainyard::kernels {

constexpr int kTileRows = 8;
constexpr int kRowsInFlight = 4;

template <int N, class Body>
__global__ void __launch_bounds__(kWarp* kTileRows)
    tile_kernel(Extent extent, Body body, float* partial_sums) {
  using Inputs = decltype(body.read(0, 0));
  constexpr bool kSums = !std::is_void_v<decltype(body.write(0, 0, Inputs{}))>;
  const int column = (blockIdx.x * kWarp + threadIdx.x) * N;
  const std::int64_t stride = gridDim.y * kTileRows;
  const std::int64_t rows = column < extent.columns ? extent.rows : 0;

  [[maybe_unused]] Floats<N> sums{};
  for (std::int64_t first = blockIdx.y * kTileRows + threadIdx.y; first < rows;
       first += stride * kRowsInFlight) {
    Inputs inputs[kRowsInFlight];
#pragma unroll
    for (int r = 0; r < kRowsInFlight; ++r) {
      if (first + r * stride < rows) inputs[r] = body.read(first + r * stride, column);
    }
#pragma unroll
    for (int r = 0; r < kRowsInFlight; ++r) {
      if (first + r * stride >= rows) break;
      if constexpr (kSums) {
        const Floats<N> outputs = body.write(first + r * stride, column, inputs[r]);
#pragma unroll
        for (int i = 0; i < N; ++i) sums[i] += outputs[i];
      } else {
        body.write(first + r * stride, column, inputs[r]);
      }
    }
  }

  if constexpr (kSums) {
    if (partial_sums == nullptr) return;
    __shared__ float tile[kTileRows][kWarp * N];
#pragma unroll
    for (int i = 0; i < N; ++i) tile[threadIdx.y][threadIdx.x * N + i] = sums[i];
    __syncthreads();
    const int within = threadIdx.y * kWarp + threadIdx.x;
    const std::int64_t summed_column = blockIdx.x * kWarp * N + within;
    if (within < kWarp * N && summed_column < extent.columns) {
      float total = 0.0F;
      for (int r = 0; r < kTileRows; ++r) total += tile[r][within];
      partial_sums[blockIdx.y * extent.columns + summed_column] = total;
    }
  }
}

template <int N, class Body>
void for_each_tile(const char* name, Launch launch, Extent extent, Body body, ColumnSum sum = {}) {
  const auto kernel = tile_kernel<N, Body>;
  const std::int64_t across = ceil_div(extent.columns, kWarp * N);
  const std::int64_t down =
      std::clamp<std::int64_t>(resident_blocks(kernel, kWarp * kTileRows) / across, 1,
                               std::min(kMaxPartialSums, ceil_div(extent.rows, kTileRows)));
  kernel<<<dim3(across, down), dim3(kWarp, kTileRows), 0, launch.stream>>>(extent, body,
                                                                           sum.scratch);
  check_launch(name);
  add_partial_sums(launch, {down, extent.columns}, sum);
}

}  // namespace trainyard::kernels
