#include "models/kernels/dropout.h"
#include "models/kernels/tiles.cuh"

namespace trainyard::kernels {
namespace {

__device__ std::uint32_t scramble(std::uint32_t x) {
  x = ((x >> 16U) ^ x) * kScrambleFactor;
  x = ((x >> 16U) ^ x) * kScrambleFactor;
  return (x >> 16U) ^ x;
}

template <class T, int N>
struct Drop {
  DropoutMask mask;
  const T* x;
  const T* residual;
  T* y;
  std::int64_t width;

  __device__ Pack<T, N> read(std::int64_t row, int column) const {
    return load<N>(x + row * width + column);
  }
  __device__ void write(std::int64_t row, int column, const Pack<T, N>& input) const {
    const auto key = static_cast<std::uint32_t>(mask.keys[row]);
    const auto first = static_cast<std::uint32_t>(mask.positions[row] * width + column) + mask.salt;
    Pack<T, N> added{};
    if (residual != nullptr) added = load<N>(residual + row * width + column);
    Floats<N> sum;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const bool kept = scramble(scramble(first + i) ^ key) >= mask.threshold;
      sum[i] = added[i] + input[i] * (kept ? mask.scale : 0.0F);
    }
    store(y + row * width + column, sum);
  }
};

}  // namespace

void dropout(Launch launch, Extent extent, DropoutMask mask, const void* x, const void* residual,
             void* y) {
  for_pack(launch.type, extent.columns, [&]<class T, int N>() {
    const Drop<T, N> body{mask, static_cast<const T*>(x), static_cast<const T*>(residual),
                          static_cast<T*>(y), extent.columns};
    for_each_tile<N>("dropout", launch, extent, body);
  });
}

}  // namespace trainyard::kernels
