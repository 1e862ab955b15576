#pragma once

#include "models/ops/dropout.h"
#include "models/ops/weight.h"

namespace trainyard::ops {

// LoRA: adds scale x B A dropout(x) to the output of some of a projection's stacked layers.
struct Adapter {
  struct Part {
    std::int64_t first_row = 0;  // of the projection's weight
    Weight b;                    // [the layer's rows, rank]
    std::int64_t dropout_site = 0;
  };

  Weight a;  // the parts' [rank, in], stacked. Absent if there is no adapter
  std::vector<Part> parts;
  double scale = 1;
  Dropout dropout = {};
  bool folds = false;  // the fused GEMMs multiply by W + scale x B A, and need nothing else

  [[nodiscard]] bool defined() const { return a.defined(); }
  [[nodiscard]] std::int64_t rank() const { return parts.front().b.value.size(1); }
  // One part's share of a tensor that has the rank for each along this dimension.
  [[nodiscard]] at::Tensor share(const at::Tensor& all, int dimension, std::int64_t part) const {
    return all.narrow(dimension, part * rank(), rank());
  }
};

// What the readers of an activation need of it.
struct Fp8Forms {
  at::Tensor scales;       // a Weight's; undefined outside FP8
  bool transposed = true;  // for a weight's gradient
  bool uncast = false;     // for an adapter
};

// A linear layer's weights, from one nn.Linear or from several that read the same input, stacked.
struct Projection {
  Weight weight;  // [out, in]
  Weight bias;    // [out], or absent
  Adapter adapter = {};

  // Whether one GEMM is all that there is to it.
  [[nodiscard]] bool is_one_matrix() const { return !adapter.defined() || adapter.folds; }
  [[nodiscard]] Fp8Forms fp8_forms() const {
    return {weight.fp8_scales, weight.gradient.defined(), adapter.defined()};
  }
};

}  // namespace trainyard::ops
