#include "data/sample_order.h"

#include <bit>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace trainyard::data {

// A Feistel network permutes the enclosing power of four; it is applied again until the result
// falls inside the range.
std::int64_t window_of_sample(std::uint64_t seed, std::int64_t windows, std::int64_t sample) {
  constexpr std::uint64_t kRounds = 6;
  const auto count = static_cast<std::uint64_t>(windows);
  const std::uint64_t key = mix(mix(seed) + static_cast<std::uint64_t>(sample / windows));
  const auto half_bits = static_cast<unsigned>(std::bit_width(count) + 1) / 2;
  const std::uint64_t half_mask = (std::uint64_t{1} << half_bits) - 1;

  auto index = static_cast<std::uint64_t>(sample % windows);
  do {
    std::uint64_t left = index >> half_bits;
    std::uint64_t right = index & half_mask;
    for (std::uint64_t round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ (mix(mix(key + round) + right) & half_mask));
    }
    index = (left << half_bits) | right;
  } while (index >= count);
  return static_cast<std::int64_t>(index);
}

std::int64_t window_of_sample(std::uint64_t seed, std::int64_t windows, std::int64_t sample,
                              std::span<const WeightedWindows> sources) {
  const std::int64_t slot = window_of_sample(seed, windows, sample);
  if (sources.empty()) return slot;
  double total = 0;
  for (const WeightedWindows& source : sources) total += source.weight;

  double weight_so_far = 0;
  std::int64_t first_slot = 0;
  for (const WeightedWindows& source : sources) {
    weight_so_far += source.weight;
    const std::int64_t end_slot =
        std::llround(weight_so_far / total * static_cast<double>(windows));
    if (slot < end_slot) {
      const std::int64_t draw = (sample / windows * (end_slot - first_slot)) + slot - first_slot;
      return source.first + window_of_sample(mix(seed) + source.first, source.count, draw);
    }
    first_slot = end_slot;
  }
  throw std::logic_error("the weights do not add up");
}

}  // namespace trainyard::data
