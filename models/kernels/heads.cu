#include <numeric>

#include "models/kernels/heads.cuh"
#include "models/kernels/produce.cuh"

namespace trainyard::kernels {
namespace {

// Columns count pairs.
template <class T, int N>
struct Rotate {
  HeadLayout layout;
  Rotation rotation;
  T* qkv;
  float direction;  // 1 or -1

  struct Inputs {
    Pack<T, N> first, second;
    int table_row;
  };
  __device__ T* first_of(std::int64_t row, int column) const {
    const int pairs = rotation.pairs;
    return qkv + row * row_width(layout) + column / pairs * layout.head_width + column % pairs;
  }
  __device__ Inputs read(std::int64_t row, int column) const {
    const T* first = first_of(row, column);
    return {load<N>(first), load<N>(first + rotation.pairs), rotation.table_rows[row]};
  }
  __device__ void write(std::int64_t row, int column, const Inputs& inputs) const {
    const auto angles = angles_at<N>(rotation, inputs.table_row, column % rotation.pairs);
    Floats<N> first;
    Floats<N> second;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const float sin = direction * angles.sin[i];
      first[i] = inputs.first[i] * angles.cos[i] - inputs.second[i] * sin;
      second[i] = inputs.second[i] * angles.cos[i] + inputs.first[i] * sin;
    }
    store(first_of(row, column), first);
    store(first_of(row, column) + rotation.pairs, second);
  }
};

template <class T, int N, bool kRotates>
struct Join {
  static constexpr int kParts = 1;
  static constexpr bool kSummed = true;
  HeadLayout layout;
  Rotation rotation;
  StridedHeads gradients;

  struct Inputs {
    Pack<T, N> own, partner;
  };
  __device__ bool rotated(int column) const {
    return kRotates && column < (layout.heads + layout.kv_heads) * layout.head_width &&
           column % layout.head_width < 2 * rotation.pairs;
  }
  __device__ bool in_first_half(int column) const {
    return column % layout.head_width < rotation.pairs;
  }
  __device__ Inputs read(std::int64_t row, int column) const {
    const int q_width = layout.heads * layout.head_width;
    const int kv_width = layout.kv_heads * layout.head_width;
    const auto in = [row](StridedRows rows, int own_column) {
      return static_cast<const T*>(rows.values) + row * rows.stride + own_column;
    };
    const T* source = column < q_width ? in(gradients.query, column)
                      : column < q_width + kv_width
                          ? in(gradients.key, column - q_width)
                          : in(gradients.value, column - q_width - kv_width);
    Inputs inputs{load<N>(source), {}};
    if (rotated(column))
      inputs.partner = load<N>(source + (in_first_half(column) ? rotation.pairs : -rotation.pairs));
    return inputs;
  }
  __device__ Parts<N> compute(std::int64_t row, int column, const Inputs& inputs) const {
    Floats<N> gradient;
#pragma unroll
    for (int i = 0; i < N; ++i) gradient[i] = inputs.own[i];
    if (rotated(column)) {
      const auto angles = angles_at<N>(rotation, __ldg(rotation.table_rows + row),
                                       column % layout.head_width % rotation.pairs);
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
void join(Launch launch, HeadLayout layout, Rotation rotation, const StridedHeads& gradients,
          Output dqkv, ColumnSum dbias) {
  for_pack(launch.type, std::gcd(layout.head_width, rotation.pairs), [&]<class T, int N>() {
    produce<T, N>("join_heads_backward", launch, {layout.rows, row_width(layout)},
                  Join<T, N, kRotates>{layout, rotation, gradients}, dqkv, dbias);
  });
}

void rotate(Launch launch, HeadLayout layout, Rotation rotation, void* qkv, float direction) {
  const std::int64_t pairs = rotation.pairs;
  for_pack(launch.type, std::gcd(layout.head_width, rotation.pairs), [&]<class T, int N>() {
    for_each_tile<N>("rope", launch, {layout.rows, (layout.heads + layout.kv_heads) * pairs},
                     Rotate<T, N>{layout, rotation, static_cast<T*>(qkv), direction});
  });
}

}  // namespace

void rope_forward(Launch launch, HeadLayout layout, Rotation rotation, void* qkv) {
  rotate(launch, layout, rotation, qkv, 1.0F);
}

void rope_backward(Launch launch, HeadLayout layout, Rotation rotation, void* dqkv) {
  rotate(launch, layout, rotation, dqkv, -1.0F);
}

void join_heads_backward(Launch launch, HeadLayout layout, Rotation rotation,
                         const StridedHeads& gradients, Output dqkv, ColumnSum dbias) {
  const auto run = rotation.cos == nullptr ? join<false> : join<true>;
  run(launch, layout, rotation, gradients, dqkv, dbias);
}

}  // namespace trainyard::kernels
