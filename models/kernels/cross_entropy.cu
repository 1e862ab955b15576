#include <algorithm>

#include "models/kernels/cross_entropy.h"
#include "models/kernels/dispatch.cuh"
#include "models/kernels/exponential.cuh"
#include "models/kernels/reduce.cuh"

namespace trainyard::kernels {
namespace {

constexpr int kMostThreads = 512;
constexpr int kPacksInFlight = 4;

template <class T, int N>
__device__ Floats<N> without_padding(const Pack<T, N>& pack, int column, int vocabulary) {
  Floats<N> logits;
#pragma unroll
  for (int i = 0; i < N; ++i) logits[i] = pack[i];
  if (column + N > vocabulary) {
#pragma unroll
    for (int i = 0; i < N; ++i) logits[i] = column + i < vocabulary ? logits[i] : -INFINITY;
  }
  return logits;
}

template <int N>
__device__ void subtract_at(Floats<N>& values, int index, float amount) {
  if (index < 0 || index >= N) return;
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] -= i == index ? amount : 0.0F;
}

// The sum of exp(x) over all x seen is sum x 2^shift.
struct RunningSoftmax {
  float shift = Max::kIdentity;
  float sum = 0.0F;

  template <int N>
  __device__ void add(const Floats<N>& logits) {
    float largest = logits[0];
#pragma unroll
    for (int i = 1; i < N; ++i) largest = fmaxf(largest, logits[i]);
    raise_to(fmaxf(shift, largest * kLog2E));
#pragma unroll
    for (int i = 0; i < N; ++i) sum += shifted_exp(logits[i], shift);
  }
  __device__ void raise_to(float higher) {
    sum *= exp2f(shift - higher);
    shift = higher;
  }
};

// A block a row. Its first `cached` columns wait in shared memory for the gradient pass.
template <class T, int N>
__global__ void __launch_bounds__(kMostThreads)
    cross_entropy_kernel(int columns, int vocabulary, int cached, T* logits,
                         const std::int32_t* targets, const float* scale, float* losses) {
  extern __shared__ uint4 shared_row[];
  auto* cache = reinterpret_cast<Pack<T, N>*>(shared_row);
  T* row = logits + static_cast<std::int64_t>(blockIdx.x) * columns;
  const int target = targets[blockIdx.x];
  const int stride = blockDim.x * N;

  if (target < 0) {
    if (threadIdx.x == 0) losses[blockIdx.x] = 0.0F;
    if (scale == nullptr) return;
    for (int column = threadIdx.x * N; column < columns; column += stride) {
      store(row + column, Floats<N>{});
    }
    return;
  }

  const float target_logit = threadIdx.x == 0 ? static_cast<float>(row[target]) : 0.0F;
  RunningSoftmax softmax;
  for (int first = threadIdx.x * N; first < columns; first += stride * kPacksInFlight) {
    Pack<T, N> packs[kPacksInFlight];
#pragma unroll
    for (int p = 0; p < kPacksInFlight; ++p) {
      if (first + p * stride < columns) packs[p] = load<N>(row + first + p * stride);
    }
#pragma unroll
    for (int p = 0; p < kPacksInFlight; ++p) {
      const int column = first + p * stride;
      if (column >= columns) break;
      if (column < cached) cache[column / N] = packs[p];
      softmax.add(without_padding(packs[p], column, vocabulary));
    }
  }
  softmax.raise_to(block_reduce<Max>(softmax.shift));
  const float sum = block_reduce<Sum>(softmax.sum);
  if (threadIdx.x == 0) {
    losses[blockIdx.x] = (log2f(sum) - fmaf(target_logit, kLog2E, -softmax.shift)) / kLog2E;
  }
  if (scale == nullptr) return;

  const float weight = *scale;
  const float per_exp = weight / sum;
  for (int column = threadIdx.x * N; column < columns; column += stride) {
    const auto pack = column < cached ? cache[column / N] : load<N>(row + column);
    Floats<N> gradient = without_padding(pack, column, vocabulary);
#pragma unroll
    for (int i = 0; i < N; ++i) gradient[i] = shifted_exp(gradient[i], softmax.shift) * per_exp;
    subtract_at(gradient, target - column, weight);
    store(row + column, gradient);
  }
}

// Little enough for two blocks to share a multiprocessor: one loads while the other stores.
int cache_budget() {
  constexpr int kReserved = 2048;
  return device_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor) / 2 - kReserved;
}

}  // namespace

void cross_entropy(Launch launch, Extent extent, std::int64_t vocabulary, void* logits,
                   const std::int32_t* targets, const float* scale, float* losses) {
  for_type(launch.type, [&]<class T>() {
    constexpr int N = kWidePack<T>;
    const auto kernel = cross_entropy_kernel<T, N>;
    const int columns = static_cast<int>(extent.columns);
    const int budget = cache_budget();
    const int cached = scale == nullptr ? 0 : std::min<int>(columns, budget / sizeof(uint4) * N);
    const int threads =
        std::min<int>(kMostThreads, ceil_div(columns, kWarp * N * kPacksInFlight) * kWarp);
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, budget),
          "reserving shared memory");
    kernel<<<extent.rows, threads, cached * sizeof(T), launch.stream>>>(
        columns, static_cast<int>(vocabulary), cached, static_cast<T*>(logits), targets, scale,
        losses);
  });
  check_launch("cross_entropy");
}

}  // namespace trainyard::kernels
