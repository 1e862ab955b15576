#pragma once

#include <cstdint>
#include <vector>

#include "data/batch.h"
#include "data/sample_order.h"
#include "data/shards/token_stream.h"

namespace trainyard::data {

// Cuts a stream into rows of at most `context` targets.
//
// Text becomes windows, so that each token is a target exactly once. A short last window reaches
// back for context, and masks what the one before it covered.
//
// An example is a row of its own, cut off at the context. One that has no target then is left out.
// A preference pair is one row of two examples, so that nothing can part them.
class Dataset {
 public:
  // With `masks_documents`, each document in a window of text is a segment of its own.
  Dataset(const TokenStream& stream, std::int64_t context, bool masks_documents = false);

  // Has `samples` draw from the stream's sources in these proportions. Throws std::invalid_argument
  // for one that has a weight and no row.
  void weigh(const std::vector<double>& weights);
  // Row::reference_log_odds, by row.
  void set_reference(std::vector<double> log_odds) { reference_ = std::move(log_odds); }

  [[nodiscard]] bool holds_examples() const { return stream_->holds_examples(); }
  [[nodiscard]] bool holds_pairs() const { return stream_->holds_pairs(); }
  [[nodiscard]] std::int64_t count() const;
  // Of the longest window or example.
  [[nodiscard]] std::int64_t length() const { return length_; }
  [[nodiscard]] std::int64_t target_count() const { return target_count_; }
  // The mean of the whole stream.
  [[nodiscard]] double bytes_per_target() const;
  [[nodiscard]] std::int64_t examples_cut_short() const { return cut_short_; }
  [[nodiscard]] std::int64_t examples_left_out() const { return left_out_; }

  [[nodiscard]] Row read(std::int64_t row) const;
  [[nodiscard]] std::int64_t length_of(std::int64_t row) const;
  // Samples [first, first + count) of a run: the share of one of so many ranks, balanced by tokens.
  [[nodiscard]] Batch samples(std::uint64_t seed, std::int64_t first, std::int64_t count,
                              int rank = 0, int ranks = 1) const;
  // Evenly spaced rows with about so many targets, or all. The longest come first.
  [[nodiscard]] std::vector<std::int64_t> evenly_spaced(std::int64_t about_targets) const;
  // Of enough rows to tell what batches of this size are like.
  [[nodiscard]] RowSurvey survey(std::int64_t batch_size) const;

 private:
  struct Extent {
    std::int64_t first = 0;  // the position of the first input
    std::int64_t length = 0;
    std::int64_t targets = 0;
  };

  void find_examples(std::int64_t context);
  // Without a target, its length is 0.
  [[nodiscard]] Extent example_at(std::int64_t first, std::int64_t most) const;
  void append(const Extent& extent, Row& row) const;
  [[nodiscard]] std::int64_t rows_starting_before(std::int64_t position) const;
  [[nodiscard]] Extent extent_of(std::int64_t row) const;
  [[nodiscard]] std::vector<std::int64_t> segments_of(const Extent& extent) const;
  // Without reading its tokens.
  [[nodiscard]] Footprint footprint(std::int64_t row) const;

  const TokenStream* stream_;
  std::int64_t length_;
  std::int64_t target_count_;
  std::vector<Extent> examples_;
  std::vector<Extent> rejected_;  // of pairs, beside each of the examples
  std::vector<double> reference_;
  std::vector<std::int64_t> document_starts_;  // of text whose documents are masked
  std::vector<WeightedWindows> sources_;
  std::int64_t cut_short_ = 0;
  std::int64_t left_out_ = 0;
};

}  // namespace trainyard::data
