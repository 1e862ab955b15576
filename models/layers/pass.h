#pragma once

#include "models/layers/kv_cache.h"
#include "models/ops/dropout.h"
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

  // FP8 is for training alone.
  [[nodiscard]] ops::Projection use(const ops::Projection& projection) const {
    return trains ? projection : projection.without_fp8();
  }
};

}  // namespace trainyard::models
