#include "pipeline/generate/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "data/sample_order.h"

namespace trainyard {

std::int32_t sample_token(std::span<const float> logits, const SamplingOptions& options,
                          std::int64_t position) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    throw std::runtime_error("the model's logits are not finite; its weights are ruined");
  }
  if (options.temperature == 0) {
    return static_cast<std::int32_t>(std::ranges::max_element(logits) - logits.begin());
  }
  std::vector<std::int32_t> ranked(logits.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::ranges::sort(ranked, {},
                    [&](std::int32_t token) { return std::pair(-logits[token], token); });

  std::vector<double> cumulative;
  cumulative.reserve(ranked.size());
  double total = 0;
  for (const std::int32_t token : ranked) {
    cumulative.push_back(total +=
                         std::exp((logits[token] - logits[ranked[0]]) / options.temperature));
  }
  const double kept = *std::ranges::lower_bound(cumulative, options.top_p * total);
  const double uniform =
      static_cast<double>(data::mix(data::mix(options.seed) + position) >> 11U) * 0x1p-53;
  return ranked[std::ranges::lower_bound(cumulative, uniform * kept) - cumulative.begin()];
}

}  // namespace trainyard
