#pragma once

#include <vector>

#include "models/ops/heads.h"

namespace trainyard::models {

// The keys and values of one sequence's tokens so far, for generation.
class KvCache {
 public:
  KvCache(std::int64_t layers, std::int64_t capacity);

  // Stores the new keys and values, and returns the heads with all of the layer's.
  ops::Heads extend(std::int64_t layer, const ops::Heads& fresh);
  // Once every layer has been extended.
  void advance(std::int64_t tokens) { length_ += tokens; }
  void clear() { length_ = 0; }
  [[nodiscard]] std::int64_t length() const { return length_; }

 private:
  std::vector<at::Tensor> of_layer_;  // [2, kv_heads, capacity, head_width]
  std::int64_t capacity_;
  std::int64_t length_ = 0;
};

}  // namespace trainyard::models
