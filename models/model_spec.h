#pragma once

#include <cstdint>
#include <string>

namespace trainyard::models {

struct ModelSpec {
  std::string architecture;
  std::int64_t layers = 0;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t ffn_width = 0;
  std::int64_t context = 0;
  std::int64_t vocabulary = 0;
  bool tie_embeddings = false;
  double norm_epsilon = 1e-5;
  double rope_theta = 10000.0;

  [[nodiscard]] std::int64_t head_width() const { return width / heads; }
  [[nodiscard]] std::int64_t kv_width() const { return head_width() * kv_heads; }
  bool operator==(const ModelSpec&) const = default;
};

}  // namespace trainyard::models
