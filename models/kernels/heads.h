#pragma once

#include "models/kernels/fp8.h"

namespace trainyard::kernels {

// A row of qkv holds `heads` queries, then `kv_heads` keys, then `kv_heads` values.
struct HeadLayout {
  std::int64_t rows;
  int heads;
  int kv_heads;
  int head_width;
};

// Half-split RoPE: element i < pairs of a head turns with element i + pairs, and the rest stay.
struct Rotation {
  const float* cos = nullptr;  // [any, pairs]; null means no rotation
  const float* sin = nullptr;
  const std::int32_t* table_rows = nullptr;  // for each row of qkv, its row of cos and sin
  int pairs = 0;
};

// Rotates the queries and keys in place.
void rope_forward(Launch launch, HeadLayout layout, Rotation rotation, void* qkv);

// Lays the three gradients side by side, turning those of queries and keys back.
void join_heads_backward(Launch launch, HeadLayout layout, Rotation rotation, const void* dq,
                         const void* dk, const void* dv, Output dqkv, ColumnSum dbias);

}  // namespace trainyard::kernels
