#pragma once

#include <cstdint>
#include <span>

namespace trainyard::data {

// The SplitMix64 output for this state.
constexpr std::uint64_t mix(std::uint64_t state) {
  state += 0x9E3779B97F4A7C15U;
  state = (state ^ (state >> 30U)) * 0xBF58476D1CE4E5B9U;
  state = (state ^ (state >> 27U)) * 0x94D049BB133111EBU;
  return state ^ (state >> 31U);
}

// Which of `windows` windows is sample number `sample` of a run. Each epoch is a fresh shuffle of
// all of them, computed without a table, so resuming at any sample costs nothing.
// Stored runs depend on this function: it must never change.
std::int64_t window_of_sample(std::uint64_t seed, std::int64_t windows, std::int64_t sample);

struct WeightedWindows {
  std::int64_t first = 0;
  std::int64_t count = 0;
  double weight = 0;
};

// The same for sources that get their weight's share of each epoch of `windows` samples. Each goes
// through shuffles of its own windows at its own pace. It must never change either.
std::int64_t window_of_sample(std::uint64_t seed, std::int64_t windows, std::int64_t sample,
                              std::span<const WeightedWindows> sources);

}  // namespace trainyard::data
