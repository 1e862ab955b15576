#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trainyard::models {

// What a parameter does in the model. Weight decay, Muon and fp8 go by this.
enum class ParameterRole : std::uint8_t { kEmbedding, kHead, kBlockMatrix, kNorm, kBias };

// Initial values are normal; a deviation of 0 makes them constant.
struct Initial {
  double mean = 0;
  double deviation = 0;
};

struct Parameter {
  std::string name;                 // as in a Hugging Face folder
  std::vector<std::int64_t> shape;  // matrices are [out, in]
  ParameterRole role = ParameterRole::kBlockMatrix;
  Initial initial;
  bool stored_transposed = false;     // GPT-2's files hold [in, out]
  std::optional<std::int64_t> layer;  // empty outside the blocks
  std::int64_t offset = 0;            // in the flat buffers; the layout sets it

  [[nodiscard]] bool decays() const {
    return role != ParameterRole::kNorm && role != ParameterRole::kBias;
  }
  [[nodiscard]] std::int64_t size() const { return c10::multiply_integers(shape); }
  // Its part of a flat buffer. A shard of one starts at the offset `first`.
  [[nodiscard]] at::Tensor in(const at::Tensor& flat, std::int64_t first = 0) const {
    return flat.narrow(0, offset - first, size()).view(shape);
  }
  // The same memory, shaped as files hold it.
  [[nodiscard]] at::Tensor as_stored(const at::Tensor& flat, std::int64_t first = 0) const {
    return stored_transposed ? in(flat, first).t() : in(flat, first);
  }
};

}  // namespace trainyard::models
