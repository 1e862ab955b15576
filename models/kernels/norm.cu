#include <algorithm>

#include "models/kernels/column_sum.h"
#include "models/kernels/dispatch.cuh"
#include "models/kernels/norm.h"
#include "models/kernels/produce.cuh"
#include "models/kernels/row_sums.cuh"

namespace trainyard::kernels {
namespace {

constexpr int kForwardRows = 4;

// The mean of term(element) over a row that one warp reads.
template <int N, class T, class Term>
__device__ float row_mean(const T* row, int width, Term term) {
  float sum = 0.0F;
#pragma unroll 4
  for (int column = threadIdx.x * N; column < width; column += kWarp * N) {
    const auto pack = load<N>(row + column);
#pragma unroll
    for (int i = 0; i < N; ++i) sum += term(pack[i]);
  }
  return warp_reduce<Sum>(sum) / static_cast<float>(width);
}

template <class T, int N>
__device__ Floats<N> normalize(const Pack<T, N>& input, float2 moments, const T* weight,
                               float weight_offset, const T* bias, int column) {
  const auto gain = load<N>(weight + column);
  const auto shift = bias == nullptr ? Pack<T, N>{} : load<N>(bias + column);
  Floats<N> output;
#pragma unroll
  for (int i = 0; i < N; ++i)
    output[i] = (input[i] - moments.x) * moments.y * (gain[i] + weight_offset) + shift[i];
  return output;
}

// A warp a row. Only its first pass reaches device memory; the others hit the cache.
// Without y it only takes the statistics.
template <class T, int N>
__global__ void norm_forward_kernel(Extent extent, const T* __restrict__ x,
                                    const T* __restrict__ weight, const T* __restrict__ bias,
                                    NormOptions options, const T* __restrict__ residual,
                                    T* __restrict__ y, float2* statistics) {
  const std::int64_t row = static_cast<std::int64_t>(blockIdx.x) * kForwardRows + threadIdx.y;
  if (row >= extent.rows) return;
  const int width = static_cast<int>(extent.columns);
  x += row * width;

  const float mean = bias == nullptr ? 0.0F : row_mean<N>(x, width, [](float v) { return v; });
  const float variance = row_mean<N>(x, width, [mean](float v) { return (v - mean) * (v - mean); });
  const float scale = rsqrtf(variance + options.epsilon);
  if (threadIdx.x == 0) statistics[row] = {mean, scale};
  if (y == nullptr) return;

#pragma unroll 2
  for (int column = threadIdx.x * N; column < width; column += kWarp * N) {
    Floats<N> output =
        normalize(load<N>(x + column), {mean, scale}, weight, options.weight_offset, bias, column);
    if (residual != nullptr) {
      const auto added = load<N>(residual + row * width + column);
#pragma unroll
      for (int i = 0; i < N; ++i) output[i] += added[i];
    }
    store(y + row * width + column, output);
  }
}

// FP8's transpose is written in tiles, which see too little of a row to take its statistics.
struct Normalized {
  using T = __nv_bfloat16;
  static constexpr int kParts = 1;
  static constexpr bool kSummed = false;
  const T* x;
  const T* weight;
  float weight_offset;
  const T* bias;
  const float2* statistics;
  std::int64_t columns;

  struct Inputs {
    Pack<T, kSquare> x;
    float2 moments;
  };
  __device__ Inputs read(std::int64_t row, int column) const {
    return {load<kSquare>(x + row * columns + column), statistics[row]};
  }
  __device__ Parts<kSquare> compute(std::int64_t, int column, const Inputs& inputs) const {
    return {normalize(inputs.x, inputs.moments, weight, weight_offset, bias, column)};
  }
};

// With n = (x - mean) scale and g = dy weight: dx = scale (g - mean(g) - n mean(g n)).
// RMSNorm has no mean(g) term. A thread owns kPacks packs of columns in all of its rows.
template <class T, int N, int kPacks>
__global__ void __launch_bounds__(kRowThreads, kPacks == 1 ? 2 : 1)
    norm_backward_kernel(Extent extent, const T* __restrict__ x, const T* __restrict__ weight,
                         float weight_offset, const float2* __restrict__ statistics,
                         const T* __restrict__ dy, const T* __restrict__ dresidual,
                         T* __restrict__ dx, float* dweight_sums, float* dbias_sums) {
  const int width = static_cast<int>(extent.columns);
  const auto column_of = [](int p) { return static_cast<int>(p * blockDim.x + threadIdx.x) * N; };
  Floats<N> dweight[kPacks] = {};
  Floats<N> dbias[kPacks] = {};

  int slot = 0;
  for (std::int64_t first = blockIdx.x * blockDim.y; first < extent.rows;
       first += gridDim.x * blockDim.y, slot ^= 1) {
    const std::int64_t row = first + threadIdx.y;
    const int columns = row < extent.rows ? width : 0;  // idle threads still reach the barrier
    const float2 moments = columns > 0 ? statistics[row] : float2{};
    const auto normalized = [moments](float v) { return (v - moments.x) * moments.y; };

    Pack<T, N> input[kPacks], upstream[kPacks], residual[kPacks];
    float2 sums{};
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      if (column_of(p) >= columns) break;
      const std::int64_t at = row * width + column_of(p);
      input[p] = load<N>(x + at);
      upstream[p] = load<N>(dy + at);
      residual[p] = dresidual == nullptr ? Pack<T, N>{} : load<N>(dresidual + at);
      const auto gain = load<N>(weight + column_of(p));
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const float weighted = upstream[p][i] * normalized(input[p][i]);
        dbias[p][i] += upstream[p][i];
        dweight[p][i] += weighted;
        sums.x += upstream[p][i] * (gain[i] + weight_offset);
        sums.y += weighted * (gain[i] + weight_offset);
      }
    }
    sums = sum_across_row(sums, slot);
    const float offset = dbias_sums == nullptr ? 0.0F : sums.x / static_cast<float>(width);
    const float slope = sums.y / static_cast<float>(width);

#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      if (column_of(p) >= columns) break;
      const auto gain = load<N>(weight + column_of(p));
      Floats<N> gradient;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const float centred =
            upstream[p][i] * (gain[i] + weight_offset) - offset - normalized(input[p][i]) * slope;
        gradient[i] = residual[p][i] + moments.y * centred;
      }
      store(dx + row * width + column_of(p), gradient);
    }
  }

  const std::int64_t line = static_cast<std::int64_t>(blockIdx.x) * width;
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    store_partial_sums(dweight[p], dweight_sums + line, column_of(p), width);
    if (dbias_sums != nullptr) store_partial_sums(dbias[p], dbias_sums + line, column_of(p), width);
  }
}

}  // namespace

void norm_forward(Launch launch, Extent extent, const void* x, const void* weight, const void* bias,
                  NormOptions options, const void* residual, Output y, float* statistics) {
  const bool in_fp8 = y.scale != nullptr;
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    norm_forward_kernel<T, N>
        <<<ceil_div(extent.rows, kForwardRows), dim3(kWarp, kForwardRows), 0, launch.stream>>>(
            extent, static_cast<const T*>(x), static_cast<const T*>(weight),
            static_cast<const T*>(bias), options, static_cast<const T*>(residual),
            in_fp8 ? nullptr : static_cast<T*>(y.values), reinterpret_cast<float2*>(statistics));
  });
  check_launch("norm_forward");
  if (!in_fp8) return;
  using T = Normalized::T;
  const Normalized body{static_cast<const T*>(x),
                        static_cast<const T*>(weight),
                        options.weight_offset,
                        static_cast<const T*>(bias),
                        reinterpret_cast<const float2*>(statistics),
                        extent.columns};
  produce<T, kSquare>("norm_forward", launch, extent, body, y);
}

void norm_backward(Launch launch, Extent extent, const void* x, const void* weight,
                   NormOptions options, const float* statistics, const void* dy,
                   const void* dresidual, void* dx, ColumnSum dweight, ColumnSum dbias) {
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    constexpr int kMostPacks = kMaxNormWidth / (kRowThreads * N);
    const bool narrow = extent.columns <= kRowThreads * N;
    const auto kernel =
        narrow ? norm_backward_kernel<T, N, 1> : norm_backward_kernel<T, N, kMostPacks>;
    const int across = ceil_div(extent.columns, kWarp * N * (narrow ? 1 : kMostPacks)) * kWarp;
    const int down = kRowThreads / across;
    const std::int64_t blocks = std::min(
        {resident_blocks(kernel, across * down), ceil_div(extent.rows, down), kMaxPartialSums});
    kernel<<<blocks, dim3(across, down), 0, launch.stream>>>(
        extent, static_cast<const T*>(x), static_cast<const T*>(weight), options.weight_offset,
        reinterpret_cast<const float2*>(statistics), static_cast<const T*>(dy),
        static_cast<const T*>(dresidual), static_cast<T*>(dx), dweight.scratch, dbias.scratch);
    check_launch("norm_backward");
    add_partial_sums(launch, {blocks, extent.columns}, dweight, dbias);
  });
}

}  // namespace trainyard::kernels
