#pragma once

#include "models/kernels/heads.h"

// Causal flash attention in bf16, over a flat run of tokens that is divided into segments. It runs
// on Hopper alone. No sum goes through atomics, so the results repeat bit for bit.
namespace trainyard::kernels::hopper {

constexpr bool fits_attention(std::int64_t head_width) {
  return head_width == 64 || head_width == 128;
}

// The kernels take tiles of so many tokens, whichever segments those belong to.
constexpr int kAttentionTile = 128;

constexpr std::int64_t padded_tokens(std::int64_t tokens) {
  return (tokens + kAttentionTile - 1) / kAttentionTile * kAttentionTile;
}

// A schedule says which keys each query sees, and in which order to take the tiles. All layers
// with one window can share it, one after the other. This is its size in int32.
constexpr std::int64_t schedule_size(std::int64_t tokens) {
  return (2 * padded_tokens(tokens)) + (4 * padded_tokens(tokens) / kAttentionTile) + 1;
}

struct SegmentOffsets {
  std::int64_t tokens;
  int segments;
  const std::int32_t* offsets;  // [segments + 1]
};

// A query sees `window` keys, its own included, or with 0 all of its segment.
void schedule_attention(Launch launch, SegmentOffsets segments, int window, std::int32_t* schedule);

struct Attention {
  HeadLayout layout;
  float scale;
  std::int32_t* schedule;
  StridedHeads heads;
  void* output;        // [tokens, heads x head_width]
  float* log_sum_exp;  // [heads, padded_tokens], to the base 2
};

void attention_forward(Launch launch, const Attention& attention);

// `scratch` has the size of log_sum_exp.
void attention_backward(Launch launch, const Attention& attention, const void* doutput,
                        const StridedHeads& gradients, float* scratch);

}  // namespace trainyard::kernels::hopper
