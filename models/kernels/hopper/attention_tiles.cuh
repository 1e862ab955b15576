#pragma once

#include "models/kernels/hopper/attention.h"
#include "models/kernels/hopper/tensor_map.cuh"
#include "models/kernels/hopper/wgmma.cuh"
#include "models/kernels/reduce.cuh"

// How attention's matrices get from global memory to the tensor cores, and back.
namespace trainyard::kernels::hopper {

constexpr int kBoxWidth = 64;  // 128 bytes, the width of the swizzle

inline CUtensorMap map_of_heads(StridedRows rows, HeadLayout layout, int heads, unsigned height) {
  return map_of<2>(
      rows.values,
      {static_cast<cuuint64_t>(heads) * layout.head_width, static_cast<cuuint64_t>(layout.rows)},
      {rows.stride * sizeof(Bf16)}, {kBoxWidth, height});
}

// The two multiplying warp groups each have 64 rows of a tile. These are this warp's 16, the
// thread's two, and the first of its two columns in each 8.
__device__ inline int warp_row() { return (threadIdx.x - kWarpGroup) / kWarp * 16; }
__device__ inline int thread_row(int r) { return warp_row() + threadIdx.x % kWarp / 4 + 8 * r; }
__device__ inline int thread_column() { return threadIdx.x % 4 * 2; }

// Which of the thread's rows an accumulator's value i is in.
__device__ constexpr int row_of(int i) { return i / 2 % 2; }

// Some tokens of one head, in shared memory.
template <int kTokens, int kWidth>
struct alignas(1024) Tile {
  Bf16 boxes[kWidth / kBoxWidth][kTokens][kBoxWidth];

  __device__ void load(const CUtensorMap& map, int head, int token, Barrier& done) {
#pragma unroll
    for (int box = 0; box < kWidth / kBoxWidth; ++box)
      copy_box(boxes[box], map, head * kWidth + box * kBoxWidth, token, done);
  }

  // The operand for step k of a sum over the width, from this token on, and of one over the tokens.
  __device__ std::uint64_t over_width(int k, int token = 0) const {
    return describe(boxes[0][token]) + k / 4 * sizeof(boxes[0]) / 16 + k % 4 * 2;
  }
  __device__ std::uint64_t over_tokens(int k) const {
    return describe(boxes, sizeof(boxes[0])) + k * sizeof(boxes[0][0]);
  }

  __device__ Fragment<kWidth> fragment() const {
    const int row = warp_row() + threadIdx.x % 16;
    Fragment<kWidth> own;
#pragma unroll
    for (int k = 0; k < kWidth / 16; ++k) {
      const int chunk = k % 4 * 2 + threadIdx.x % kWarp / 16;
      load_matrices(own.words + 4 * k, &boxes[k / 4][row][(chunk ^ row % 8) * 8]);
    }
    return own;
  }
};

// Starts scores = a b', where a(k) gives the operand of step k.
template <int kTokens, int kWidth, class Left>
__device__ void start_scores(Accumulator<kTokens>& scores, Left a, const Tile<kTokens, kWidth>& b) {
  wgmma_fence();
  wgmma<Into::kOverwrite>(scores, a(0), b.over_width(0));
#pragma unroll
  for (int k = 1; k < kWidth / 16; ++k) wgmma(scores, a(k), b.over_width(k));
  wgmma_commit();
}

// Starts sums += weights b.
template <int kTokens, int kWidth>
__device__ void start_weighted_sum(Accumulator<kWidth>& sums, Fragment<kTokens>& weights,
                                   const Tile<kTokens, kWidth>& b) {
  pin(sums);
  pin(weights);
  wgmma_fence();
#pragma unroll
  for (int k = 0; k < kTokens / 16; ++k)
    wgmma<Into::kAdd, Major::kColumns>(sums, weights.step(k), b.over_tokens(k));
  wgmma_commit();
}

__device__ inline std::uint32_t to_word(float low, float high) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
  return reinterpret_cast<const std::uint32_t&>(pair);
}

template <int kColumns>
__device__ Fragment<kColumns> rounded(const Accumulator<kColumns>& sums) {
  Fragment<kColumns> fragment;
#pragma unroll
  for (int i = 0; i < kColumns / 4; ++i) fragment.words[i] = to_word(sums[2 * i], sums[2 * i + 1]);
  return fragment;
}

// The tokens from first[r] to last[r] are visible in the thread's row r.
struct Visible {
  int first[2], last[2];

  template <int kColumns>
  __device__ void hide_others(Accumulator<kColumns>& scores, int first_column) const {
    const bool sees_all =
        first_column >= first[1] && first_column + kColumns - 1 <= last[0];  // both ends only grow
    if (__all_sync(0xFFFFFFFFU, sees_all)) return;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const unsigned seen =
          bits_before(last[r] + 1 - first_column) & ~bits_before(first[r] - first_column);
#pragma unroll
      for (int bit = 0; bit < kColumns / 4; ++bit) {
        if ((seen & 1U << bit) == 0) scores[bit / 2 * 4 + 2 * r + bit % 2] = -INFINITY;
      }
    }
  }

  // A bit for each of the thread's columns that lies before this one.
  __device__ static unsigned bits_before(int column) {
    const int own = max(column - thread_column(), 0);
    return __funnelshift_lc(0xFFFFFFFFU, 0, own / 8 * 2 + min(own % 8, 2));
  }
};

// Transposes 4 x 4 words among the lanes of a row, which gives each 8 neighbouring columns.
__device__ inline uint4 exchanged(std::uint32_t (&words)[4]) {
#pragma unroll
  for (int bit = 1; bit < 4; bit *= 2) {
    const bool upper = (threadIdx.x & bit) != 0;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if ((j & bit) != 0) continue;
      const std::uint32_t got =
          __shfl_xor_sync(0xFFFFFFFFU, upper ? words[j] : words[j | bit], bit);
      words[j] = upper ? got : words[j];
      words[j | bit] = upper ? words[j | bit] : got;
    }
  }
  return {words[0], words[1], words[2], words[3]};
}

// A tile's place in a matrix of heads.
struct Place {
  int token, head;
};

// Stores factor x the thread's row r of the sums, unless that is padding.
template <int kWidth>
__device__ void store_row(const Accumulator<kWidth>& sums, int r, float factor, StridedRows out,
                          Place place, int tokens) {
  const int token = place.token + thread_row(r);
  Bf16* row = static_cast<Bf16*>(out.values) + token * out.stride + place.head * kWidth;
#pragma unroll
  for (int strip = 0; strip < kWidth / 32; ++strip) {
    std::uint32_t words[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int i = 16 * strip + 4 * j + 2 * r;
      words[j] = to_word(sums[i] * factor, sums[i + 1] * factor);
    }
    const uint4 eight = exchanged(words);
    if (token < tokens) __stwb(reinterpret_cast<uint4*>(row + 32 * strip) + threadIdx.x % 4, eight);
  }
}

}  // namespace trainyard::kernels::hopper
