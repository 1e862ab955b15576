#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "models/parameters/storage.h"

namespace trainyard::models {

// What a parameter does in the model. Weight decay, Muon and fp8 go by this.
enum class ParameterRole : std::uint8_t { kEmbedding, kHead, kBlockMatrix, kNorm, kBias, kAdapter };

// Initial values are normal or uniform; a deviation of 0 makes them constant.
struct Initial {
  double mean = 0;
  double deviation = 0;
  bool is_uniform = false;
};

// Of a parameter's updates, by the optimizer. Weight decay is not scaled.
struct LrScale {
  double adam = 1;
  double muon = 1;
};

// For a quantized tensor, that of its dequantized values.
inline at::ScalarType type_of(Storage storage) {
  if (storage == Storage::kBFloat16) return at::kBFloat16;
  return storage == Storage::kFloat16 ? at::kHalf : at::kFloat;
}

struct Parameter {
  std::string name;                 // as in a Hugging Face folder
  std::vector<std::int64_t> shape;  // matrices are [out, in]
  ParameterRole role = ParameterRole::kBlockMatrix;
  Initial initial;
  bool stored_transposed = false;     // GPT-2's files hold [in, out]
  std::optional<std::int64_t> layer;  // empty outside the blocks
  bool trainable = true;
  Storage storage = Storage::kFloat32;  // of a frozen one
  LrScale lr_scale = {};                // the same for all parts of a stack
  // The layout sets these two.
  std::int64_t offset = 0;  // in the flat buffers, or for a frozen one in its stack
  std::size_t bucket = 0;

  [[nodiscard]] bool decays() const {
    return role != ParameterRole::kNorm && role != ParameterRole::kBias;
  }
  [[nodiscard]] bool is_matrix_in_block() const {
    return role == ParameterRole::kBlockMatrix || role == ParameterRole::kAdapter;
  }
  // Not the head: in FP8 it has cost a small model over 1% of loss.
  [[nodiscard]] bool takes_fp8() const { return role == ParameterRole::kBlockMatrix; }
  // The type of its values in memory, unless it is quantized.
  [[nodiscard]] at::ScalarType kept_as(at::ScalarType working) const {
    return working == at::kFloat ? type_of(storage) : working;
  }
  [[nodiscard]] bool is_compressed(at::ScalarType working) const {
    return is_quantized(storage) || kept_as(working) != working;
  }
  [[nodiscard]] std::int64_t size() const { return c10::multiply_integers(shape); }
  [[nodiscard]] std::vector<std::int64_t> stored_shape() const {
    return stored_transposed ? std::vector(shape.rbegin(), shape.rend()) : shape;
  }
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
