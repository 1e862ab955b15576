#pragma once

#include "models/ops/linear.h"
#include "models/ops/operand.h"
#include "models/ops/rope_scaling.h"

namespace trainyard::ops {

struct HeadCounts {
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
};

// Half-split RoPE. The angles stay in fp32 whatever the working precision.
struct Rope {
  at::Tensor cos;  // [positions, head_width / 2]; undefined: no rotation
  at::Tensor sin;

  static Rope make(std::int64_t context, std::int64_t head_width, double theta, at::Device device,
                   const std::optional<RopeScaling>& scaling = {});
  [[nodiscard]] bool defined() const { return cos.defined(); }
  [[nodiscard]] Rope window(std::int64_t first, std::int64_t length) const;
};

// Each is [batch, its heads, length, head_width].
struct Heads {
  at::Tensor query;
  at::Tensor key;
  at::Tensor value;
};

// Projects the input [batch, length, width] by the stacked Q, K and V weights and rotates Q and K.
Heads project_heads(Backend backend, const Input& input, const Projection& qkv, HeadCounts counts,
                    const Rope& rope);

}  // namespace trainyard::ops
