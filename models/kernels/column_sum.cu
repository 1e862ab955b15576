#include "models/kernels/column_sum.h"
#include "models/kernels/tiles.cuh"

namespace trainyard::kernels {
namespace {

constexpr int kFinishColumns = 8;  // one 32-byte sector: narrow tiles spread over more blocks
constexpr int kFinishRows = 64;

__global__ void add_partial_sums_kernel(Extent extent, ColumnSum first, ColumnSum second) {
  __shared__ float tile[kFinishRows][kFinishColumns];
  const ColumnSum sum = blockIdx.y == 0 ? first : second;
  const std::int64_t column = blockIdx.x * kFinishColumns + threadIdx.x;
  float total = 0.0F;
  if (column < extent.columns) {
#pragma unroll 4
    for (int row = threadIdx.y; row < extent.rows; row += kFinishRows) {
      total += sum.scratch[row * extent.columns + column];
    }
  }
  tile[threadIdx.y][threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.y == 0 && column < extent.columns) {
    for (int row = 1; row < kFinishRows; ++row) total += tile[row][threadIdx.x];
    sum.total[column] += total;
  }
}

template <class T, int N>
struct PassThrough {
  const T* x;
  std::int64_t columns;

  __device__ Pack<T, N> read(std::int64_t row, int column) const {
    return load<N>(x + row * columns + column);
  }
  __device__ Floats<N> write(std::int64_t, int, const Pack<T, N>& pack) const {
    Floats<N> floats;
#pragma unroll
    for (int i = 0; i < N; ++i) floats[i] = pack[i];
    return floats;
  }
};

}  // namespace

void column_sum(Launch launch, Extent extent, const void* x, ColumnSum sum) {
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    for_each_tile<N>("column_sum", launch, extent,
                     PassThrough<T, N>{static_cast<const T*>(x), extent.columns}, sum);
  });
}

void add_partial_sums(Launch launch, Extent extent, ColumnSum first, ColumnSum second) {
  if (first.total == nullptr) return;
  const dim3 grid(ceil_div(extent.columns, kFinishColumns), second.total == nullptr ? 1 : 2);
  add_partial_sums_kernel<<<grid, dim3(kFinishColumns, kFinishRows), 0, launch.stream>>>(
      extent, first, second);
  check_launch("add_partial_sums");
}

}  // namespace trainyard::kernels
