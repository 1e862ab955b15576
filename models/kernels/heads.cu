#include "models/kernels/heads.h"
#include "models/kernels/produce.cuh"

namespace trainyard::kernels {
namespace {

__host__ __device__ std::int64_t row_width(HeadLayout layout) {
  return static_cast<std::int64_t>(layout.heads + 2 * layout.kv_heads) * layout.head_width;
}

template <int N>
struct Angles {
  Floats<N> cos, sin;
};

template <int N>
__device__ Angles<N> angles_at(HeadLayout layout, Rotation rotation, std::int64_t row, int pair) {
  constexpr int kStep = N < kWidePack<float> ? N : kWidePack<float>;
  const std::int64_t position = static_cast<unsigned>(row) % static_cast<unsigned>(layout.length);
  const std::int64_t at = position * (layout.head_width / 2) + pair;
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

// Columns count pairs: element i of a head's first half turns with element i of its second.
template <class T, int N>
struct Rotate {
  HeadLayout layout;
  Rotation rotation;
  T* qkv;

  struct Inputs {
    Pack<T, N> first, second;
  };
  __device__ T* first_of(std::int64_t row, int column) const {
    const int half = layout.head_width / 2;
    return qkv + row * row_width(layout) + column / half * layout.head_width + column % half;
  }
  __device__ Inputs read(std::int64_t row, int column) const {
    const T* first = first_of(row, column);
    return {load<N>(first), load<N>(first + layout.head_width / 2)};
  }
  __device__ void write(std::int64_t row, int column, const Inputs& inputs) const {
    const int half = layout.head_width / 2;
    const auto angles = angles_at<N>(layout, rotation, row, column % half);
    Floats<N> first;
    Floats<N> second;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      first[i] = inputs.first[i] * angles.cos[i] - inputs.second[i] * angles.sin[i];
      second[i] = inputs.second[i] * angles.cos[i] + inputs.first[i] * angles.sin[i];
    }
    store(first_of(row, column), first);
    store(first_of(row, column) + half, second);
  }
};

template <class T, int N, bool kRotates>
struct Join {
  static constexpr int kParts = 1;
  static constexpr bool kSummed = true;
  HeadLayout layout;
  Rotation rotation;
  const T* dq;
  const T* dk;
  const T* dv;

  struct Inputs {
    Pack<T, N> own, partner;
  };
  __device__ bool rotated(int column) const {
    return kRotates && column < (layout.heads + layout.kv_heads) * layout.head_width;
  }
  __device__ bool in_first_half(int column) const {
    return column % layout.head_width < layout.head_width / 2;
  }
  __device__ Inputs read(std::int64_t row, int column) const {
    const int q_width = layout.heads * layout.head_width;
    const int kv_width = layout.kv_heads * layout.head_width;
    const T* source = column < q_width              ? dq + column
                      : column < q_width + kv_width ? dk + (column - q_width)
                                                    : dv + (column - q_width - kv_width);
    source += row * (column < q_width ? q_width : kv_width);
    Inputs inputs{load<N>(source), {}};
    if (rotated(column)) {
      const int half = layout.head_width / 2;
      inputs.partner = load<N>(source + (in_first_half(column) ? half : -half));
    }
    return inputs;
  }
  __device__ Parts<N> compute(std::int64_t row, int column, const Inputs& inputs) const {
    Floats<N> gradient;
#pragma unroll
    for (int i = 0; i < N; ++i) gradient[i] = inputs.own[i];
    if (rotated(column)) {
      const auto angles = angles_at<N>(layout, rotation, row, column % (layout.head_width / 2));
      const float sign = in_first_half(column) ? 1.0F : -1.0F;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        gradient[i] = gradient[i] * angles.cos[i] + sign * inputs.partner[i] * angles.sin[i];
      }
    }
    return {gradient};
  }
};

template <bool kRotates>
void join(Launch launch, HeadLayout layout, Rotation rotation, const void* dq, const void* dk,
          const void* dv, Output dqkv, ColumnSum dbias) {
  for_pack(launch.type, layout.head_width / (kRotates ? 2 : 1), [&]<class T, int N>() {
    const Join<T, N, kRotates> body{layout, rotation, static_cast<const T*>(dq),
                                    static_cast<const T*>(dk), static_cast<const T*>(dv)};
    produce<T, N>("join_heads_backward", launch, {layout.rows, row_width(layout)}, body, dqkv,
                  dbias);
  });
}

}  // namespace

void rope_forward(Launch launch, HeadLayout layout, Rotation rotation, void* qkv) {
  const std::int64_t half = layout.head_width / 2;
  for_pack(launch.type, half, [&]<class T, int N>() {
    for_each_tile<N>("rope_forward", launch, {layout.rows, (layout.heads + layout.kv_heads) * half},
                     Rotate<T, N>{layout, rotation, static_cast<T*>(qkv)});
  });
}

void join_heads_backward(Launch launch, HeadLayout layout, Rotation rotation, const void* dq,
                         const void* dk, const void* dv, Output dqkv, ColumnSum dbias) {
  const auto run = rotation.cos == nullptr ? join<false> : join<true>;
  run(launch, layout, rotation, dq, dk, dv, dqkv, dbias);
}

}  // namespace trainyard::kernels
