#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "models/ops/rope_scaling.h"

namespace trainyard::models {

struct ModelSpec {
  std::string architecture;
  std::int64_t layers = 0;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t ffn_width = 0;
  std::int64_t context = 0;  // the longest sequence that it is given
  std::int64_t vocabulary = 0;
  bool tie_embeddings = false;
  double norm_epsilon = 1e-5;
  double rope_theta = 10000.0;
  std::optional<ops::RopeScaling> rope_scaling;
  double dropout = 0;
  std::int64_t own_head_width = 0;  // 0: the heads divide the width between them
  std::int64_t own_positions = 0;   // 0: as many as the context

  [[nodiscard]] std::int64_t head_width() const {
    return own_head_width > 0 ? own_head_width : width / heads;
  }
  [[nodiscard]] std::int64_t query_width() const { return head_width() * heads; }
  [[nodiscard]] std::int64_t kv_width() const { return head_width() * kv_heads; }
  // The longest sequence that it could take.
  [[nodiscard]] std::int64_t positions() const { return std::max(own_positions, context); }
  // The same weights, for sequences of at most this length.
  [[nodiscard]] ModelSpec for_at_most(std::int64_t length) const {
    ModelSpec shorter = *this;
    shorter.own_positions = positions();
    shorter.context = std::min(context, length);
    return shorter;
  }
  bool operator==(const ModelSpec&) const = default;
};

}  // namespace trainyard::models
