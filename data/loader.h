#pragma once

#include <cstdint>
#include <vector>

#include "data/shards/token_stream.h"

namespace trainyard::data {

// The mask is by position, in the targets: no token id doubles as padding.
constexpr Token kNoTarget = -1;

// Row-major [rows, length]. It starts out fully masked.
struct Batch {
  Batch(std::int64_t rows, std::int64_t length);

  [[nodiscard]] std::int64_t target_count() const;

  std::int64_t rows;
  std::int64_t length;
  std::vector<Token> inputs;
  std::vector<Token> targets;
};

// Cuts a stream into windows of `length` targets, so that each token is a target exactly once.
// A short last window reaches back for context, and masks what the one before it covered.
class Windows {
 public:
  Windows(const TokenStream& stream, std::int64_t length) : stream_(&stream), length_(length) {}

  [[nodiscard]] std::int64_t count() const { return (stream_->size() + length_ - 1) / length_; }
  [[nodiscard]] Batch batch(const std::vector<std::int64_t>& windows) const;
  // Samples [first, first + rows) of a run.
  [[nodiscard]] Batch samples(std::uint64_t seed, std::int64_t first, std::int64_t rows) const;

 private:
  const TokenStream* stream_;
  std::int64_t length_;
};

}  // namespace trainyard::data
