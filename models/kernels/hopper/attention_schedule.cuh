#pragma once

#include "models/kernels/hopper/attention.h"

namespace trainyard::kernels::hopper {

// The tiles of queries, or those of keys.
struct TileOrder {
  // For each token: the first key that a query sees, or the last query that sees a key.
  std::int32_t* reach;
  // From the most work to the least: each tile's first token, and the furthest reach of its tokens.
  int2* tiles;
};

struct Schedule {
  TileOrder queries, keys;
  unsigned* taken;  // how much work the blocks have taken; 0 between two kernels
  int tokens, tiles;

  Schedule(std::int32_t* memory, std::int64_t all_tokens)
      : tokens(static_cast<int>(all_tokens)),
        tiles(static_cast<int>(padded_tokens(all_tokens) / kAttentionTile)) {
    auto* order = reinterpret_cast<int2*>(memory + 2 * padded());
    queries = {memory, order};
    keys = {memory + padded(), order + tiles};
    taken = reinterpret_cast<unsigned*>(order + 2 * tiles);
  }

  __host__ __device__ std::int64_t padded() const { return std::int64_t{tiles} * kAttentionTile; }
};

}  // namespace trainyard::kernels::hopper
