#pragma once

#include "models/kernels/fp8.h"

namespace trainyard::kernels {

// A row of qkv holds `heads` queries, then `kv_heads` keys, then `kv_heads` values.
struct HeadLayout {
  std::int64_t rows;
  int length;  // row r is at position r % length
  int heads;
  int kv_heads;
  int head_width;
};

// Half-split RoPE tables, each [length, head_width / 2]. Null means no rotation.
struct Rotation {
  const float* cos = nullptr;
  const float* sin = nullptr;
};

// Rotates the queries and keys in place.
void rope_forward(Launch launch, HeadLayout layout, Rotation rotation, void* qkv);

// Lays the three gradients side by side, turning those of queries and keys back.
void join_heads_backward(Launch launch, HeadLayout layout, Rotation rotation, const void* dq,
                         const void* dk, const void* dv, Output dqkv, ColumnSum dbias);

}  // namespace trainyard::kernels
