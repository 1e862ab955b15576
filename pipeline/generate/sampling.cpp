#include "pipeline/generate/sampling.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <stdexcept>

#include "data/sample_order.h"

namespace trainyard {
namespace {

at::Tensor uniform_numbers(std::uint64_t seed, std::span<const Draw> draws) {
  std::vector<double> numbers;
  for (const auto& [sequence, position] : draws) {
    const std::uint64_t bits = data::mix(data::mix(seed) + (sequence << 32U) + position);
    numbers.push_back(static_cast<double>(bits >> 11U) * 0x1p-53);
  }
  return at::tensor(numbers).unsqueeze(1);
}

// By the inverse of the cumulative distribution, which is summed in fp64.
at::Tensor draw_from(const at::Tensor& logits, const SamplingOptions& options,
                     const at::Tensor& uniform) {
  const auto [sorted, tokens] = logits.sort(/*stable=*/true, 1, /*descending=*/true);
  const at::Tensor likeliest = options.top_k > 0 ? sorted.slice(1, 0, options.top_k) : sorted;
  const at::Tensor cumulative = (likeliest - likeliest.slice(1, 0, 1))
                                    .to(at::kDouble)
                                    .div_(options.temperature)
                                    .exp_()
                                    .cumsum(1);
  const auto first_to_reach = [&](const at::Tensor& sum) {
    return at::searchsorted(cumulative, sum).clamp_max_(cumulative.size(1) - 1);
  };
  const at::Tensor kept =
      cumulative.gather(1, first_to_reach(cumulative.slice(1, -1) * options.top_p));
  return tokens.gather(1, first_to_reach(uniform * kept)).squeeze(1);
}

}  // namespace

std::vector<std::int32_t> sample_tokens(const at::Tensor& logits, const SamplingOptions& options,
                                        std::span<const Draw> draws) {
  const at::Tensor chosen =
      options.temperature == 0
          ? logits.argmax(1)
          : draw_from(logits, options, uniform_numbers(options.seed, draws).to(logits.device()));
  // A row's sum is finite only if all of it is.
  const at::Tensor tokens = at::where(logits.sum(1).isfinite(), chosen, -1).to(at::kCPU, at::kInt);
  const std::span found(tokens.const_data_ptr<std::int32_t>(), draws.size());
  if (std::ranges::min(found) < 0)
    throw std::runtime_error("the model's logits are not finite; its weights are ruined");
  return {found.begin(), found.end()};
}

}  // namespace trainyard
