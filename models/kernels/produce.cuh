#pragma once

#include "models/kernels/fp8.cuh"
#include "models/kernels/tiles.cuh"

// The frame of element-wise kernels whose result goes into a GEMM, and so may be wanted in FP8.
// A body has:
//   kParts                       how many results of the extent's size lie side by side
//   kSummed                      whether the first can be summed over the rows
//   read(row, column)            loads the inputs
//   compute(row, column, inputs) returns Parts<N, kParts>
namespace trainyard::kernels {

template <class T, int N, class Body>
struct Storing {
  Body body;
  T* out;
  std::int64_t columns;

  __device__ auto read(std::int64_t row, int column) const { return body.read(row, column); }
  template <class Inputs>
  __device__ auto write(std::int64_t row, int column, const Inputs& inputs) const {
    const auto parts = body.compute(row, column, inputs);
#pragma unroll
    for (int part = 0; part < Body::kParts; ++part) {
      store(out + (row * Body::kParts + part) * columns + column, parts.of[part]);
    }
    if constexpr (Body::kSummed) return parts.of[0];
  }
};

// A thread takes a square of 8 x 8 values, and a block 16 x 16 such squares.
constexpr int kSquare = 8;
constexpr int kSquares = 16;
constexpr int kFp8Tile = kSquare * kSquares;

#if __CUDA_ARCH__ >= 890

// Through shared memory, so that half a warp writes 128 neighbouring bytes. The XOR spreads banks.
__device__ inline void store_transposed(const uint2 (&square)[kSquare], std::uint8_t* corner,
                                        Extent remaining, std::int64_t pitch) {
  __shared__ uint2 tile[kFp8Tile][kSquares];
  __syncthreads();
#pragma unroll
  for (int column = 0; column < kSquare; ++column) {
    tile[threadIdx.x * kSquare + column][threadIdx.y ^ threadIdx.x] = {
        column_of(square, column), column_of(square + 4, column)};
  }
  __syncthreads();
  if (threadIdx.x * kSquare >= remaining.rows) return;
#pragma unroll
  for (int column = threadIdx.y; column < kFp8Tile; column += kSquares) {
    if (column >= remaining.columns) break;
    reinterpret_cast<uint2*>(corner + column * pitch)[threadIdx.x] =
        tile[column][threadIdx.x ^ column / kSquare];
  }
}

__device__ inline void store_column_sums(const Floats<kSquare>& sums, float* line,
                                         std::int64_t remaining_columns) {
  __shared__ float tile[kSquares][kSquare][kSquares];
#pragma unroll
  for (int i = 0; i < kSquare; ++i) tile[threadIdx.y][i][threadIdx.x] = sums[i];
  __syncthreads();
  const int column = threadIdx.x * kSquare + threadIdx.y;
  if (threadIdx.y >= kSquare || column >= remaining_columns) return;
  float total = 0.0F;
#pragma unroll
  for (int y = 0; y < kSquares; ++y) total += tile[y][threadIdx.y][threadIdx.x];
  line[column] = total;
}

#endif

template <class Body>
__global__ void __launch_bounds__(kSquares* kSquares, 2)
    fp8_kernel(Extent extent, Body body, Output out, float* partial_sums) {
#if __CUDA_ARCH__ >= 890
  using Inputs = decltype(body.read(0, 0));
  constexpr int kInFlight = sizeof(Inputs) <= 32 ? kSquare : kSquare / 2;
  const int left = blockIdx.x * kFp8Tile;
  const int column = left + threadIdx.x * kSquare;
  const std::int64_t rows = column < extent.columns ? extent.rows : 0;
  const std::int64_t pitch = ceil_div(extent.rows, kFp8Multiple) * kFp8Multiple;
  const float factor = 1.0F / out.scale->unit;
  float largest = 0.0F;
  Floats<kSquare> sums{};

  for (std::int64_t top = blockIdx.y * kFp8Tile; top < extent.rows; top += gridDim.y * kFp8Tile) {
    const std::int64_t first = top + threadIdx.y * kSquare;
    uint2 squares[Body::kParts][kSquare] = {};
    Inputs inputs[kInFlight];
#pragma unroll
    for (int r = 0; r < kSquare; ++r) {
#pragma unroll
      for (int ahead = 0; ahead < kInFlight && r % kInFlight == 0; ++ahead) {
        if (first + r + ahead < rows) inputs[ahead] = body.read(first + r + ahead, column);
      }
      if (first + r >= rows) continue;
      const auto parts = body.compute(first + r, column, inputs[r % kInFlight]);
#pragma unroll
      for (int part = 0; part < Body::kParts; ++part) {
#pragma unroll
        for (int i = 0; i < kSquare; ++i) {
          largest = fmaxf(largest, fabsf(parts.of[part][i]));
          if (Body::kSummed && part == 0) sums[i] += parts.of[part][i];
        }
        squares[part][r] = to_fp8(parts.of[part], factor, out.is_gradient);
        const std::int64_t at = ((first + r) * Body::kParts + part) * extent.columns + column;
        static_cast<uint2*>(out.values)[at / kSquare] = squares[part][r];
        if (out.uncast != nullptr)
          store(static_cast<__nv_bfloat16*>(out.uncast) + at, parts.of[part]);
      }
    }
    if (out.transposed == nullptr) continue;
#pragma unroll
    for (int part = 0; part < Body::kParts; ++part) {
      auto* corner =
          static_cast<std::uint8_t*>(out.transposed) + (part * extent.columns + left) * pitch + top;
      store_transposed(squares[part], corner, {pitch - top, extent.columns - left}, pitch);
    }
  }
  note_magnitude(out.scale, largest);
  if (Body::kSummed && partial_sums != nullptr) {
    store_column_sums(sums, partial_sums + blockIdx.y * extent.columns + left,
                      extent.columns - left);
  }
#endif
}

template <class T, int N, class Body>
void produce(const char* name, Launch launch, Extent extent, Body body, Output out,
             ColumnSum sum = {}) {
  if (out.scale == nullptr) {
    const Storing<T, N, Body> storing{body, static_cast<T*>(out.values), extent.columns};
    return for_each_tile<N>(name, launch, extent, storing, sum);
  }
  if constexpr (std::is_same_v<T, __nv_bfloat16> && N == kSquare) {
    const std::int64_t down = std::min(ceil_div(extent.rows, kFp8Tile), kMaxPartialSums);
    fp8_kernel<<<dim3(ceil_div(extent.columns, kFp8Tile), down), dim3(kSquares, kSquares), 0,
                 launch.stream>>>(extent, body, out, sum.scratch);
    check_launch(name);
    add_partial_sums(launch, {down, extent.columns}, sum);
  } else {
    throw std::logic_error(std::string(name) + ": FP8 comes from bf16, in multiples of 8 columns");
  }
}

}  // namespace trainyard::kernels
