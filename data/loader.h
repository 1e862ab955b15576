#pragma once

#include <cstdint>
#include <vector>

#include "data/sample_order.h"
#include "data/shards/token_stream.h"

namespace trainyard::data {

// The mask is by position, in the targets: no token id doubles as padding.
constexpr Token kNoTarget = -1;

// Row-major [rows, length]. It starts out fully masked.
struct Batch {
  Batch(std::int64_t rows, std::int64_t length);

  [[nodiscard]] std::int64_t target_count() const;
  // Up to the last target of any of these rows; at least 1.
  [[nodiscard]] std::int64_t used_length(std::int64_t first_row, std::int64_t row_count) const;

  std::int64_t rows;
  std::int64_t length;
  std::vector<Token> inputs;
  std::vector<Token> targets;
  std::vector<std::int32_t> dropout_keys;  // of each row
};

// Cuts a stream into rows of at most `context` targets.
//
// Text becomes windows, so that each token is a target exactly once. A short last window reaches
// back for context, and masks what the one before it covered.
//
// An example is a row of its own, cut off at the context. One that has no target then is left out.
class Dataset {
 public:
  Dataset(const TokenStream& stream, std::int64_t context);

  // Has `samples` draw from the stream's sources in these proportions. Throws std::invalid_argument
  // for one that has a weight and no row.
  void weigh(const std::vector<double>& weights);

  [[nodiscard]] std::int64_t count() const;
  // Of the longest row.
  [[nodiscard]] std::int64_t length() const { return length_; }
  [[nodiscard]] std::int64_t target_count() const { return target_count_; }
  // The mean of the whole stream.
  [[nodiscard]] double bytes_per_target() const;
  [[nodiscard]] std::int64_t examples_cut_short() const { return cut_short_; }
  [[nodiscard]] std::int64_t examples_left_out() const { return left_out_; }

  // As long as its longest row.
  [[nodiscard]] Batch batch(const std::vector<std::int64_t>& rows) const;
  // Samples [first, first + count) of a run. Examples come longest first, so that neighbours can
  // share a length.
  [[nodiscard]] Batch samples(std::uint64_t seed, std::int64_t first, std::int64_t count) const;
  // Evenly spaced rows with about so many targets, or all; in that order too.
  [[nodiscard]] std::vector<std::int64_t> evenly_spaced(std::int64_t about_targets) const;

 private:
  struct Extent {
    std::int64_t first = 0;  // the position of the first input
    std::int64_t length = 0;
  };

  void find_examples(std::int64_t context);
  [[nodiscard]] std::int64_t rows_starting_before(std::int64_t position) const;
  [[nodiscard]] Extent extent_of(std::int64_t row) const;

  const TokenStream* stream_;
  std::int64_t length_;
  std::int64_t target_count_;
  std::vector<Extent> examples_;
  std::vector<WeightedWindows> sources_;
  std::int64_t cut_short_ = 0;
  std::int64_t left_out_ = 0;
};

}  // namespace trainyard::data
