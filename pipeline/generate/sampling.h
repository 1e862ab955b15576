#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace at {
class Tensor;
}

namespace trainyard {

struct SamplingOptions {
  std::int64_t max_tokens = 200;
  double temperature = 0.8;  // 0: always the likeliest token
  double top_p = 0.95;
  std::int64_t top_k = 0;  // 0: no limit
  std::uint64_t seed = 1;
};

// Which of a sequence's new tokens is drawn. With the seed, this decides the random number.
struct Draw {
  std::uint64_t sequence = 0;
  std::uint64_t position = 0;
};

// A token for each row of the fp32 logits, computed on their device. Of the top_k likeliest tokens,
// it draws from the fewest that together hold top_p of the probability.
std::vector<std::int32_t> sample_tokens(const at::Tensor& logits, const SamplingOptions& options,
                                        std::span<const Draw> draws);

}  // namespace trainyard
