#pragma once

#include "models/layers/kv_cache.h"
#include "models/ops/attention.h"
#include "models/ops/dropout.h"
#include "models/ops/materialize.h"
#include "models/ops/rope.h"

namespace trainyard::models {

// What a block needs to know about one forward pass, beside its input.
struct Pass {
  ops::Backend backend = ops::Backend::kReference;
  ops::Segments segments;
  ops::Rope rope;            // the block's own, at this pass's positions
  KvCache* cache = nullptr;  // only in generation
  ops::Dropout dropout;      // of both branches, only in training
  bool trains = false;
  // In recomputation: the block's output is not read, and its attention has already run.
  bool only_for_backward = false;
  std::shared_ptr<ops::AttentionResult> attention_memo = nullptr;

  // FP8, dropout and folding are for training alone. Scores are those of the exact adapter.
  [[nodiscard]] ops::Projection use(ops::Projection projection) const {
    ops::Adapter& adapter = projection.adapter;
    if (!trains) projection.weight.fp8_scales = at::Tensor();
    const bool drops = trains && dropout.keys.defined();
    adapter.dropout = {drops ? adapter.dropout.rate : 0, dropout.keys, dropout.positions};
    adapter.folds = trains && ops::can_fold(projection);
    return projection;
  }
};

}  // namespace trainyard::models
