#include "data/sample_order.h"

#include <bit>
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

}  // namespace trainyard::data
