#pragma once

#include "models/kernels/heads.h"
#include "models/kernels/pack.cuh"

namespace trainyard::kernels {

__host__ __device__ inline std::int64_t row_width(HeadLayout layout) {
  return static_cast<std::int64_t>(layout.heads + 2 * layout.kv_heads) * layout.head_width;
}

template <int N>
struct Angles {
  Floats<N> cos, sin;
};

template <int N>
__device__ Angles<N> angles_at(Rotation rotation, int table_row, int pair) {
  constexpr int kStep = N < kWidePack<float> ? N : kWidePack<float>;
  const std::int64_t at = static_cast<std::int64_t>(table_row) * rotation.pairs + pair;
  Angles<N> angles;
#pragma unroll
  for (int first = 0; first < N; first += kStep) {
    const auto cos = load<kStep>(rotation.cos + at + first);
    const auto sin = load<kStep>(rotation.sin + at + first);
#pragma unroll
    for (int i = 0; i < kStep; ++i) {
      angles.cos[first + i] = cos[i];
      angles.sin[first + i] = sin[i];
    }
  }
  return angles;
}

}  // namespace trainyard::kernels
