#include "data/loader.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace trainyard::data {

Dataset::Dataset(const TokenStream& stream, std::int64_t context, bool masks_documents)
    : stream_(&stream), length_(context), target_count_(stream.size()) {
  if (stream.holds_examples()) {
    find_examples(context);
  } else if (masks_documents) {
    document_starts_ = stream.document_starts();
  }
}

void Dataset::find_examples(std::int64_t context) {
  length_ = 1;
  target_count_ = 0;
  std::vector<std::int64_t> starts = stream_->document_starts();
  starts.push_back(stream_->size());
  const std::size_t per_row = holds_pairs() ? 2 : 1;
  for (std::size_t first = 0; first + per_row < starts.size(); first += per_row) {
    std::vector<Extent> row;
    bool is_cut = false;
    for (std::size_t index = first; index < first + per_row; ++index) {
      const std::int64_t whole_length = starts[index + 1] - starts[index] - 1;
      row.push_back(example_at(starts[index], std::clamp<std::int64_t>(whole_length, 0, context)));
      is_cut = is_cut || whole_length > context;
    }
    if (std::ranges::count(row, 0, &Extent::targets) > 0) {
      ++left_out_;
      continue;
    }
    cut_short_ += is_cut ? 1 : 0;
    examples_.push_back(row[0]);
    if (holds_pairs()) rejected_.push_back(row[1]);
    for (const Extent& example : row) {
      target_count_ += example.targets;
      length_ = std::max(length_, example.length);
    }
  }
}

Dataset::Extent Dataset::example_at(std::int64_t first, std::int64_t most) const {
  std::vector<std::uint8_t> is_target(most);
  stream_->read_mask(first + 1, is_target);
  while (!is_target.empty() && is_target.back() == 0) is_target.pop_back();
  return {first, std::ssize(is_target), std::ranges::count(is_target, 1)};
}

std::int64_t Dataset::rows_starting_before(std::int64_t position) const {
  if (!stream_->holds_examples()) return (position + length_ - 1) / length_;
  return std::ranges::lower_bound(examples_, position, {}, &Extent::first) - examples_.begin();
}

std::int64_t Dataset::count() const { return rows_starting_before(stream_->size()); }

void Dataset::weigh(const std::vector<double>& weights) {
  std::vector<std::int64_t> tokens = stream_->facts().source_tokens;
  tokens.resize(weights.size());
  sources_.clear();
  std::int64_t position = 0;
  for (std::size_t source = 0; source < weights.size(); ++source) {
    const std::int64_t first = rows_starting_before(position);
    position += tokens[source];
    sources_.push_back({first, rows_starting_before(position) - first, weights[source]});
    if (weights[source] > 0 && sources_.back().count == 0) {
      throw std::invalid_argument(
          fmt::format("entry {} of data.train gives too little text to train on; remove it, or "
                      "give it the weight 0",
                      source + 1));
    }
  }
}

Dataset::Extent Dataset::extent_of(std::int64_t row) const {
  if (stream_->holds_examples()) return examples_[row];
  const std::int64_t length = std::min(length_, stream_->size());
  const std::int64_t first_target = std::min(row * length_, stream_->size() - length);
  return {first_target - 1, length, first_target + length - (row * length_)};
}

// A document's EOS is its last input, and so predicts the next one's first token.
std::vector<std::int64_t> Dataset::segments_of(const Extent& extent) const {
  const std::int64_t end = extent.first + extent.length;
  std::vector<std::int64_t> lengths;
  std::int64_t first = extent.first;
  for (auto start = std::ranges::upper_bound(document_starts_, first);
       start != document_starts_.end() && *start < end; ++start) {
    lengths.push_back(*start - first);
    first = *start;
  }
  lengths.push_back(end - first);
  return lengths;
}

std::int64_t Dataset::length_of(std::int64_t row) const {
  return extent_of(row).length + (holds_pairs() ? rejected_[row].length : 0);
}

Footprint Dataset::footprint(std::int64_t row) const {
  const Extent extent = extent_of(row);
  const std::vector<std::int64_t> segments = segments_of(extent);
  Footprint found{1, extent.length, extent.targets, std::ssize(segments),
                  std::ranges::max(segments)};
  if (holds_pairs())
    found += {0, rejected_[row].length, rejected_[row].targets, 1, rejected_[row].length};
  return found;
}

void Dataset::append(const Extent& extent, Row& row) const {
  std::vector<Token> tokens(extent.length + 1);
  stream_->read(extent.first, tokens);
  std::vector<std::uint8_t> is_target(extent.length, 1);
  if (stream_->holds_examples()) {
    stream_->read_mask(extent.first + 1, is_target);
  } else {
    std::fill_n(is_target.begin(), extent.length - extent.targets, 0);
  }
  row.inputs.insert(row.inputs.end(), tokens.begin(), tokens.end() - 1);
  const std::size_t first = row.targets.size();
  row.targets.resize(row.inputs.size());
  for (std::size_t at = 0; at < is_target.size(); ++at)
    row.targets[first + at] = is_target[at] != 0 ? tokens[at + 1] : kNoTarget;
  std::ranges::copy(segments_of(extent), std::back_inserter(row.segments));
}

Row Dataset::read(std::int64_t row) const {
  Row found;
  append(extent_of(row), found);
  if (holds_pairs()) append(rejected_[row], found);
  if (!reference_.empty()) found.reference_log_odds = reference_.at(row);
  return found;
}

Batch Dataset::samples(std::uint64_t seed, std::int64_t first, std::int64_t count, int rank,
                       int ranks) const {
  std::vector<std::int64_t> rows(count);
  std::vector<Footprint> footprints(count);
  for (std::int64_t index = 0; index < count; ++index) {
    rows[index] = window_of_sample(seed, this->count(), first + index, sources_);
    footprints[index] = footprint(rows[index]);
  }
  const std::vector<Bin> shares = balance(footprints, ranks);
  Batch batch;
  for (const std::size_t index : shares.at(rank).rows) {
    batch.emplace_back(read(rows[index])).dropout_key =
        static_cast<std::int32_t>(mix(mix(~seed) + first + index) >> 33U);
  }
  return batch;
}

// The seed is fixed, so that a run's plan is the same wherever it resumes.
RowSurvey Dataset::survey(std::int64_t batch_size) const {
  constexpr std::int64_t kBatches = 256;
  constexpr std::int64_t kEnoughRows = 1 << 16;
  if (examples_.empty() && document_starts_.empty() && stream_->size() >= length_) return {};
  RowSurvey found{.holds_pairs = holds_pairs()};
  const std::int64_t batches = std::clamp<std::int64_t>(kEnoughRows / batch_size, 1, kBatches);
  for (std::int64_t sample = 0; sample < batches * batch_size; ++sample)
    found.sample.push_back(footprint(window_of_sample(0, count(), sample, sources_)));
  for (std::int64_t row = 0; row < count(); ++row)
    found.largest = found.largest.widened(footprint(row));
  return found;
}

std::vector<std::int64_t> Dataset::evenly_spaced(std::int64_t about_targets) const {
  const std::int64_t per_row = stream_->holds_examples() ? target_count_ / count() : length_;
  std::vector<std::int64_t> rows(std::min(count(), ((about_targets - 1) / per_row) + 1));
  for (std::int64_t index = 0; index < std::ssize(rows); ++index)
    rows[index] = index * count() / std::ssize(rows);
  std::ranges::sort(rows, {}, [&](std::int64_t row) { return std::pair(-length_of(row), row); });
  return rows;
}

double Dataset::bytes_per_target() const {
  const StreamFacts& facts = stream_->facts();
  return static_cast<double>(facts.bytes) /
         static_cast<double>(stream_->holds_examples() ? facts.targets : facts.tokens);
}

}  // namespace trainyard::data
