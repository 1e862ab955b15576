#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/tokenizer/codec.h"

namespace trainyard::data {

// The mask is by position, in the targets: no token id doubles as padding.
constexpr Token kNoTarget = -1;

// The room that some rows take when they are packed end to end.
struct Footprint {
  std::int64_t rows = 0;
  std::int64_t tokens = 0;
  std::int64_t targets = 0;
  std::int64_t segments = 0;
  std::int64_t longest = 0;  // of the segments

  Footprint& operator+=(const Footprint& other);
  // The least that holds either of the two.
  [[nodiscard]] Footprint widened(const Footprint& other) const;
  [[nodiscard]] bool holds(const Footprint& other) const { return widened(other) == *this; }
  bool operator==(const Footprint&) const = default;
};

// An example, a window of text, or a preference pair, whose segments are the chosen and the
// rejected example.
struct Row {
  std::vector<Token> inputs;
  std::vector<Token> targets;
  // The lengths of its parts, which do not attend to each other and each start at position 0.
  std::vector<std::int64_t> segments;
  std::int32_t dropout_key = 0;
  double reference_log_odds = 0;  // of a pair: log p(chosen) - log p(rejected) by DPO's reference

  void keep_first_segment();
  [[nodiscard]] Footprint footprint() const;
};

using Batch = std::vector<Row>;

// For benchmarks, which need no data.
std::vector<Token> random_tokens(std::int64_t count, std::int64_t vocabulary, std::uint64_t seed);

Footprint footprint_of(const Batch& batch);
std::vector<Footprint> footprints_of(const Batch& batch);

// Some of a batch's rows.
struct Bin {
  std::vector<std::size_t> rows;
  Footprint footprint;
};

// Deals the rows into so many bins of about as many tokens, the longest first. Rows of one length
// stay in their order. Some bins may be empty.
std::vector<Bin> balance(std::span<const Footprint> rows, std::int64_t bins,
                         std::int64_t most_rows = INT64_MAX);

// Balanced bins, at least one, and no more than it takes to keep each within `capacity`.
std::vector<Bin> pack(std::span<const Footprint> rows, const Footprint& capacity);

// What planning knows of rows that differ. With no sample, each row is one segment that fills the
// context.
struct RowSurvey {
  std::vector<Footprint> sample;  // drawn as training draws them
  Footprint largest;              // holds any one row
  bool holds_pairs = false;
};

}  // namespace trainyard::data
