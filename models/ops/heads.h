#pragma once

#include "models/ops/linear.h"
#include "models/ops/norm.h"
#include "models/ops/rope.h"

namespace trainyard::ops {

struct HeadCounts {
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
};

struct QkvLayer {
  Projection projection;  // Q, K and V stacked
  HeadCounts counts;
  // RMSNorms before RoPE, or absent. A weight as wide as one head normalizes each head by itself;
  // a wider one spans all heads.
  Normalization query_norm = {};
  Normalization key_norm = {};
};

// Each is [tokens, its heads, head_width].
struct Heads {
  at::Tensor query;
  at::Tensor key;
  at::Tensor value;

  // Views of a matrix [tokens, all heads x head_width].
  static Heads split(const at::Tensor& qkv, HeadCounts counts);
  // That matrix, or undefined if they do not lie side by side in one.
  [[nodiscard]] at::Tensor joined() const;
  // Side by side if these are, else each dense.
  [[nodiscard]] Heads empty_like() const;
  // Copies those whose rows are not dense, as argument() needs them.
  [[nodiscard]] Heads with_dense_rows() const;
  [[nodiscard]] kernels::StridedHeads argument() const;
};

// Projects the input [tokens, width], then normalizes and rotates Q and K.
Heads project_heads(Backend backend, const LayerInput& input, const QkvLayer& layer,
                    const Rope& rope);

}  // namespace trainyard::ops
