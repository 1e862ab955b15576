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

// [rows, its heads x head_width], which may be some columns of a wider matrix.
struct StridedRows {
  void* values;
  std::int64_t stride;  // in elements
};

struct StridedHeads {
  StridedRows query, key, value;
};

// Half-split RoPE: element i < pairs of a head turns with element i + pairs, and the rest stay.
struct Rotation {
  const float* cos = nullptr;  // [any, pairs]; null means no rotation
  const float* sin = nullptr;
  const std::int32_t* table_rows = nullptr;  // for each row of qkv, its row of cos and sin
  int pairs = 0;
};

// Rotates the queries and keys in place, and their gradients back.
void rope_forward(Launch launch, HeadLayout layout, Rotation rotation, void* qkv);
void rope_backward(Launch launch, HeadLayout layout, Rotation rotation, void* dqkv);

// Lays the three gradients side by side, turning those of queries and keys back.
void join_heads_backward(Launch launch, HeadLayout layout, Rotation rotation,
                         const StridedHeads& gradients, Output dqkv, ColumnSum dbias);

}  // namespace trainyard::kernels
