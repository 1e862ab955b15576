#include <bit>

#include "models/kernels/column_sum.h"
#include "models/kernels/dispatch.cuh"
#include "models/kernels/heads.cuh"
#include "models/kernels/qk_norm.h"
#include "models/kernels/row_sums.cuh"

// A group is what one norm spans: a head, or all of a row's queries or keys. blockIdx.x picks the
// group, and threadIdx.x a pack in a head's first half with its partner in the second. A thread
// keeps those columns in all of its rows, so the weight's gradient is a running sum in registers.
namespace trainyard::kernels {
namespace {

static_assert(kMaxQkNormThreads == kRowThreads);

enum Part : int { kQuery, kKey, kValue };

struct Groups {
  int of_queries;
  int of_keys;  // and as many of the values
};

__host__ __device__ Groups groups_of(HeadLayout layout, bool per_head) {
  return per_head ? Groups{layout.heads, layout.kv_heads} : Groups{1, 1};
}

// Where a thread's first pack lies. The second is half a head further.
struct Place {
  int part;
  int group;   // among those of its part
  int groups;  // of its part
  int group_width;
  int pair;  // the column in its head
  int in_group;
  int in_row;  // of qkv

  __device__ Place(HeadLayout layout, bool per_head, int pack_size) {
    const Groups all = groups_of(layout, per_head);
    const int past_queries = static_cast<int>(blockIdx.x) - all.of_queries;
    part = past_queries < 0 ? kQuery : kKey + past_queries / all.of_keys;
    group = part == kQuery ? static_cast<int>(blockIdx.x) : past_queries % all.of_keys;
    groups = part == kQuery ? all.of_queries : all.of_keys;
    group_width = (part == kQuery ? layout.heads : layout.kv_heads) / groups * layout.head_width;
    const int half = layout.head_width / 2;
    const int first_pair = static_cast<int>(threadIdx.x) * pack_size;
    pair = first_pair % half;
    in_group = first_pair / half * layout.head_width + pair;
    const int heads_before = part == kQuery ? 0 : layout.heads + (part - kKey) * layout.kv_heads;
    in_row = heads_before * layout.head_width + group * group_width + in_group;
  }

  __device__ bool has_columns() const { return in_group < group_width; }
  // In a dense tensor of this part alone.
  __device__ std::int64_t in_part(std::int64_t row) const {
    return (row * groups + group) * group_width + in_group;
  }
};

template <class T, int N>
struct Halves {
  Pack<T, N> first{}, second{};
};

template <int N, class T>
__device__ Halves<T, N> load_halves(const T* first, int half) {
  return {load<N>(first), load<N>(first + half)};
}

template <int N, class T>
__device__ Halves<T, N> load_weight(QkNorm norm, const Place& place, int half) {
  if (!place.has_columns()) return {};
  const void* weight = place.part == kQuery ? norm.query_weight : norm.key_weight;
  return load_halves<N>(static_cast<const T*>(weight) + place.in_group, half);
}

// blockDim.x is a power of two below a warp, or whole warps.
__device__ float2 sum_across_group(float2 value, int slot) {
  if (blockDim.x > kWarp) return sum_across_row(value, slot);
  for (unsigned distance = blockDim.x / 2; distance > 0; distance /= 2) {
    value.x += __shfl_xor_sync(0xFFFFFFFFU, value.x, distance);
    value.y += __shfl_xor_sync(0xFFFFFFFFU, value.y, distance);
  }
  return value;
}

template <class T, int N>
__global__ void __launch_bounds__(kRowThreads)
    forward_kernel(HeadLayout layout, QkNorm norm, Rotation rotation, const T* __restrict__ qkv,
                   T* __restrict__ q, T* __restrict__ k) {
  const Place place(layout, norm.per_head, N);
  const int half = layout.head_width / 2;
  const float offset = norm.options.weight_offset;
  const Halves<T, N> weight = load_weight<N, T>(norm, place, half);

  int slot = 0;
  for (std::int64_t top = blockIdx.y * blockDim.y; top < layout.rows;
       top += gridDim.y * blockDim.y, slot ^= 1) {
    const std::int64_t row = top + threadIdx.y;
    const bool works = place.has_columns() && row < layout.rows;  // the others only join the sum
    Halves<T, N> x;
    Angles<N> angles{};
    if (works) {
      x = load_halves<N>(qkv + row * row_width(layout) + place.in_row, half);
      angles = angles_at<N>(rotation, rotation.table_rows[row], place.pair);
    }
    float squares = 0.0F;
#pragma unroll
    for (int i = 0; i < N; ++i) squares += x.first[i] * x.first[i] + x.second[i] * x.second[i];
    squares = sum_across_group({squares, 0.0F}, slot).x;
    if (!works) continue;

    const float scale = rsqrtf(squares / place.group_width + norm.options.epsilon);
    Floats<N> first;
    Floats<N> second;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const float a = x.first[i] * scale * (weight.first[i] + offset);
      const float b = x.second[i] * scale * (weight.second[i] + offset);
      first[i] = a * angles.cos[i] - b * angles.sin[i];
      second[i] = b * angles.cos[i] + a * angles.sin[i];
    }
    T* out = (place.part == kQuery ? q : k) + place.in_part(row);
    store(out, first);
    store(out + half, second);
  }
}

template <class T, int N>
__device__ void copy_value_gradient(HeadLayout layout, const Place& place, const T* dv, T* dqkv) {
  if (!place.has_columns()) return;
  const int half = layout.head_width / 2;
  for (std::int64_t row = blockIdx.y * blockDim.y + threadIdx.y; row < layout.rows;
       row += gridDim.y * blockDim.y) {
    const Halves<T, N> gradient = load_halves<N>(dv + place.in_part(row), half);
    T* out = dqkv + row * row_width(layout) + place.in_row;
    store(out, gradient.first);
    store(out + half, gradient.second);
  }
}

// With u the gradient turned back, g = u gain and s = 1 / rms(x): dx = s (g - x s^2 mean(g x)).
// s is taken again, since x is read anyway.
template <class T, int N>
__global__ void __launch_bounds__(kRowThreads)
    backward_kernel(HeadLayout layout, QkNorm norm, Rotation rotation, const T* __restrict__ qkv,
                    QkNormGradients gradients) {
  const Place place(layout, norm.per_head, N);
  T* __restrict__ dqkv = static_cast<T*>(gradients.dqkv);
  if (place.part == kValue)
    return copy_value_gradient<T, N>(layout, place, static_cast<const T*>(gradients.dv), dqkv);

  const auto* dy = static_cast<const T*>(place.part == kQuery ? gradients.dq : gradients.dk);
  const int half = layout.head_width / 2;
  const float offset = norm.options.weight_offset;
  const Halves<T, N> weight = load_weight<N, T>(norm, place, half);
  Floats<N> dweight_first{};
  Floats<N> dweight_second{};

  int slot = 0;
  for (std::int64_t top = blockIdx.y * blockDim.y; top < layout.rows;
       top += gridDim.y * blockDim.y, slot ^= 1) {
    const std::int64_t row = top + threadIdx.y;
    const bool works = place.has_columns() && row < layout.rows;
    const std::int64_t at = row * row_width(layout) + place.in_row;
    Halves<T, N> x;
    Floats<N> first{};
    Floats<N> second{};
    float2 sums{};
    if (works) {
      x = load_halves<N>(qkv + at, half);
      const Halves<T, N> upstream = load_halves<N>(dy + place.in_part(row), half);
      const Angles<N> angles = angles_at<N>(rotation, rotation.table_rows[row], place.pair);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        first[i] = upstream.first[i] * angles.cos[i] + upstream.second[i] * angles.sin[i];
        second[i] = upstream.second[i] * angles.cos[i] - upstream.first[i] * angles.sin[i];
        sums.x += x.first[i] * x.first[i] + x.second[i] * x.second[i];
        sums.y += first[i] * (weight.first[i] + offset) * x.first[i] +
                  second[i] * (weight.second[i] + offset) * x.second[i];
      }
    }
    sums = sum_across_group(sums, slot);
    if (!works) continue;

    const float scale = rsqrtf(sums.x / place.group_width + norm.options.epsilon);
    const float slope = scale * scale * sums.y / place.group_width;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      dweight_first[i] += first[i] * x.first[i] * scale;
      dweight_second[i] += second[i] * x.second[i] * scale;
      first[i] = scale * (first[i] * (weight.first[i] + offset) - x.first[i] * slope);
      second[i] = scale * (second[i] * (weight.second[i] + offset) - x.second[i] * slope);
    }
    store(dqkv + at, first);
    store(dqkv + at + half, second);
  }

  float* line =
      (place.part == kQuery ? gradients.dquery_weight.scratch : gradients.dkey_weight.scratch) +
      static_cast<std::int64_t>(blockIdx.y * place.groups + place.group) * place.group_width;
  store_partial_sums(dweight_first, line, place.in_group, place.group_width);
  store_partial_sums(dweight_second, line, place.in_group + half, place.group_width);
}

dim3 block_for(HeadLayout layout, bool per_head, int pack_size) {
  constexpr unsigned kUsualThreads = 256;
  const unsigned packs = (per_head ? 1 : layout.heads) * layout.head_width / 2 / pack_size;
  const unsigned across = packs <= kWarp ? std::bit_ceil(packs) : ceil_div(packs, kWarp) * kWarp;
  return {across, std::max(1U, kUsualThreads / across)};
}

// Each block leaves one line of partial sums.
unsigned blocks_down(HeadLayout layout, Groups groups, dim3 block) {
  return std::min(qk_norm_partial_sums(layout) / groups.of_queries, ceil_div(layout.rows, block.y));
}

}  // namespace

void qk_norm_rope_forward(Launch launch, HeadLayout layout, QkNorm norm, Rotation rotation,
                          const void* qkv, void* q, void* k) {
  const Groups groups = groups_of(layout, norm.per_head);
  for_pack(launch.type, rotation.pairs, [&]<class T, int N>() {
    const dim3 block = block_for(layout, norm.per_head, N);
    const dim3 grid(groups.of_queries + groups.of_keys, blocks_down(layout, groups, block));
    forward_kernel<T, N><<<grid, block, 0, launch.stream>>>(
        layout, norm, rotation, static_cast<const T*>(qkv), static_cast<T*>(q), static_cast<T*>(k));
  });
  check_launch("qk_norm_rope_forward");
}

void qk_norm_rope_backward(Launch launch, HeadLayout layout, QkNorm norm, Rotation rotation,
                           const void* qkv, QkNormGradients gradients) {
  const Groups groups = groups_of(layout, norm.per_head);
  std::int64_t down = 0;
  for_pack(launch.type, rotation.pairs, [&]<class T, int N>() {
    const dim3 block = block_for(layout, norm.per_head, N);
    down = blocks_down(layout, groups, block);
    const dim3 grid(groups.of_queries + 2 * groups.of_keys, down);
    backward_kernel<T, N><<<grid, block, 0, launch.stream>>>(layout, norm, rotation,
                                                             static_cast<const T*>(qkv), gradients);
  });
  check_launch("qk_norm_rope_backward");
  add_partial_sums(launch,
                   {down * groups.of_queries, layout.heads / groups.of_queries * layout.head_width},
                   gradients.dquery_weight);
  add_partial_sums(launch,
                   {down * groups.of_keys, layout.kv_heads / groups.of_keys * layout.head_width},
                   gradients.dkey_weight);
}

}  // namespace trainyard::kernels
