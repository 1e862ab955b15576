#include "data/batch.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <stdexcept>

#include "data/sample_order.h"

namespace trainyard::data {

Footprint& Footprint::operator+=(const Footprint& other) {
  return *this = {rows + other.rows, tokens + other.tokens, targets + other.targets,
                  segments + other.segments, std::max(longest, other.longest)};
}

Footprint Footprint::widened(const Footprint& other) const {
  return {std::max(rows, other.rows), std::max(tokens, other.tokens),
          std::max(targets, other.targets), std::max(segments, other.segments),
          std::max(longest, other.longest)};
}

void Row::keep_first_segment() {
  segments.resize(1);
  inputs.resize(segments[0]);
  targets.resize(segments[0]);
}

Footprint Row::footprint() const {
  return {1, std::ssize(inputs), std::ssize(targets) - std::ranges::count(targets, kNoTarget),
          std::ssize(segments), std::ranges::max(segments)};
}

std::vector<Token> random_tokens(std::int64_t count, std::int64_t vocabulary, std::uint64_t seed) {
  std::vector<Token> tokens(count);
  std::uint64_t counter = mix(seed);
  std::ranges::generate(tokens, [&] { return static_cast<Token>(mix(counter++) % vocabulary); });
  return tokens;
}

Footprint footprint_of(const Batch& batch) {
  Footprint all;
  for (const Row& row : batch) all += row.footprint();
  return all;
}

std::vector<Footprint> footprints_of(const Batch& batch) {
  std::vector<Footprint> each(batch.size());
  std::ranges::transform(batch, each.begin(), &Row::footprint);
  return each;
}

std::vector<Bin> balance(std::span<const Footprint> rows, std::int64_t bins,
                         std::int64_t most_rows) {
  std::vector<Bin> filled(bins);
  const auto put = [&](std::size_t row, Bin& bin) {
    bin.rows.push_back(row);
    bin.footprint += rows[row];
  };
  const std::int64_t count = std::ssize(rows);
  if (std::ranges::adjacent_find(rows, std::not_equal_to(), &Footprint::tokens) == rows.end()) {
    std::size_t row = 0;
    for (std::int64_t bin = 0; bin < bins; ++bin) {
      while (filled[bin].footprint.rows < (count + bins - 1 - bin) / bins) put(row++, filled[bin]);
    }
    return filled;
  }

  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t row) { return rows[row].tokens; });
  using Open = std::pair<std::int64_t, std::int64_t>;  // a bin's tokens, and its index
  std::priority_queue<Open, std::vector<Open>, std::greater<>> lightest;
  for (std::int64_t bin = 0; bin < bins; ++bin) lightest.emplace(0, bin);
  for (const std::size_t row : order) {
    const std::int64_t index = lightest.top().second;
    lightest.pop();
    Bin& bin = filled[index];
    put(row, bin);
    if (bin.footprint.rows < most_rows) lightest.emplace(bin.footprint.tokens, index);
  }
  return filled;
}

std::vector<Bin> pack(std::span<const Footprint> rows, const Footprint& capacity) {
  Footprint all;
  for (const Footprint& row : rows) {
    if (!capacity.holds(row)) throw std::logic_error("a row is larger than a micro-batch");
    all += row;
  }
  const std::int64_t least = 1 + std::max<std::int64_t>({0, (all.tokens - 1) / capacity.tokens,
                                                         (all.rows - 1) / capacity.rows});
  for (std::int64_t bins = least;; bins = std::min(all.rows, bins + 1 + (bins / 32))) {
    std::vector<Bin> filled = balance(rows, bins, capacity.rows);
    if (std::ranges::all_of(filled, [&](const Bin& bin) { return capacity.holds(bin.footprint); }))
      return filled;
  }
}

}  // namespace trainyard::data
