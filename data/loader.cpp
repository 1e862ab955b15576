#include "data/loader.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace trainyard::data {

Batch::Batch(std::int64_t rows, std::int64_t length)
    : rows(rows),
      length(length),
      inputs(rows * length, 0),
      targets(rows * length, kNoTarget),
      dropout_keys(rows, 0) {}

std::int64_t Batch::target_count() const {
  return std::ssize(targets) - std::ranges::count(targets, kNoTarget);
}

std::int64_t Batch::used_length(std::int64_t first_row, std::int64_t row_count) const {
  std::int64_t longest = 1;
  for (std::int64_t row = first_row; row < std::min(rows, first_row + row_count); ++row) {
    std::int64_t used = length;
    while (used > longest && targets[(row * length) + used - 1] == kNoTarget) --used;
    longest = used;
  }
  return longest;
}

Dataset::Dataset(const TokenStream& stream, std::int64_t context)
    : stream_(&stream), length_(context), target_count_(stream.size()) {
  if (stream.holds_examples()) find_examples(context);
}

void Dataset::find_examples(std::int64_t context) {
  length_ = 1;
  target_count_ = 0;
  std::vector<std::int64_t> starts = stream_->document_starts();
  starts.push_back(stream_->size());
  std::vector<std::uint8_t> is_target;
  for (std::size_t index = 0; index + 1 < starts.size(); ++index) {
    const std::int64_t whole_length = starts[index + 1] - starts[index] - 1;
    is_target.resize(std::clamp<std::int64_t>(whole_length, 0, context));
    stream_->read_mask(starts[index] + 1, is_target);
    while (!is_target.empty() && is_target.back() == 0) is_target.pop_back();
    if (is_target.empty()) {
      ++left_out_;
      continue;
    }
    cut_short_ += whole_length > context ? 1 : 0;
    target_count_ += std::ranges::count(is_target, 1);
    length_ = std::max(length_, std::ssize(is_target));
    examples_.push_back({starts[index], std::ssize(is_target)});
  }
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
  return {std::min(row * length_, stream_->size() - length) - 1, length};
}

Batch Dataset::batch(const std::vector<std::int64_t>& rows) const {
  std::int64_t longest = 1;
  for (const std::int64_t row : rows) longest = std::max(longest, extent_of(row).length);
  Batch batch(std::ssize(rows), longest);
  std::vector<Token> tokens;
  std::vector<std::uint8_t> is_target;
  for (std::int64_t place = 0; place < batch.rows; ++place) {
    const auto [first, length] = extent_of(rows[place]);
    tokens.resize(length + 1);
    stream_->read(first, tokens);
    const auto targets = batch.targets.begin() + (place * longest);
    std::copy_n(tokens.begin(), length, batch.inputs.begin() + (place * longest));
    std::copy_n(tokens.begin() + 1, length, targets);
    if (!stream_->holds_examples()) {
      std::fill_n(targets, (rows[place] * length_) - (first + 1), kNoTarget);
      continue;
    }
    is_target.resize(length);
    stream_->read_mask(first + 1, is_target);
    for (std::int64_t at = 0; at < length; ++at) {
      if (is_target[at] == 0) targets[at] = kNoTarget;
    }
  }
  return batch;
}

Batch Dataset::samples(std::uint64_t seed, std::int64_t first, std::int64_t count) const {
  const auto row_of = [&](std::int64_t sample) {
    return window_of_sample(seed, this->count(), sample, sources_);
  };
  std::vector<std::int64_t> samples(count);
  std::iota(samples.begin(), samples.end(), first);
  std::ranges::sort(samples, {}, [&](std::int64_t sample) {
    return std::pair(stream_->holds_examples() ? -examples_[row_of(sample)].length : 0, sample);
  });
  std::vector<std::int64_t> rows(count);
  std::ranges::transform(samples, rows.begin(), row_of);
  Batch batch = this->batch(rows);
  std::ranges::transform(samples, batch.dropout_keys.begin(), [&](std::int64_t sample) {
    return static_cast<std::int32_t>(mix(mix(~seed) + sample) >> 33U);
  });
  return batch;
}

std::vector<std::int64_t> Dataset::evenly_spaced(std::int64_t about_targets) const {
  const std::int64_t per_row = stream_->holds_examples() ? target_count_ / count() : length_;
  std::vector<std::int64_t> rows(std::min(count(), ((about_targets - 1) / per_row) + 1));
  for (std::int64_t index = 0; index < std::ssize(rows); ++index)
    rows[index] = index * count() / std::ssize(rows);
  std::ranges::sort(rows, {},
                    [&](std::int64_t row) { return std::pair(-extent_of(row).length, row); });
  return rows;
}

double Dataset::bytes_per_target() const {
  const StreamFacts& facts = stream_->facts();
  return static_cast<double>(facts.bytes) /
         static_cast<double>(stream_->holds_examples() ? facts.targets : facts.tokens);
}

}  // namespace trainyard::data
