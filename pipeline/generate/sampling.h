#pragma once

#include <cstdint>
#include <span>

namespace trainyard {

struct SamplingOptions {
  std::int64_t max_tokens = 200;
  double temperature = 0.8;  // 0: always the likeliest token
  double top_p = 0.95;
  std::uint64_t seed = 1;
};

// Draws from the fewest likeliest tokens that together hold top_p of the probability.
// The draw depends on the seed and `position` alone.
std::int32_t sample_token(std::span<const float> logits, const SamplingOptions& options,
                          std::int64_t position);

}  // namespace trainyard
