#include "pipeline/generate/sampling.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <cmath>
#include <vector>

namespace trainyard {
namespace {

// Along one sequence, or across the first tokens of many.
std::vector<double> shares(const SamplingOptions& options, bool across = false) {
  constexpr int kDraws = 20000;
  std::vector<Draw> draws(kDraws);
  for (int draw = 0; draw < kDraws; ++draw)
    (across ? draws[draw].sequence : draws[draw].position) = draw;
  const at::Tensor logits = at::tensor({0.1F, 0.6F, 0.3F}).log().expand({kDraws, 3});
  std::vector<double> found(3);
  for (const std::int32_t token : sample_tokens(logits, options, draws))
    found[token] += 1.0 / kDraws;
  return found;
}

auto Near(const std::vector<double>& expected) {
  return testing::Pointwise(testing::DoubleNear(0.01), expected);
}

TEST(Sampling, FollowsTemperatureAndTopP) {
  EXPECT_THAT(shares({.temperature = 1, .top_p = 1}), Near({0.1, 0.6, 0.3}));
  EXPECT_THAT(shares({.temperature = 0.5, .top_p = 1}), Near({1 / 46.0, 36 / 46.0, 9 / 46.0}));
  EXPECT_THAT(shares({.temperature = 1, .top_p = 0.7}), Near({0, 2 / 3.0, 1 / 3.0}));
  EXPECT_THAT(shares({.temperature = 1, .top_p = 0}), Near({0, 1, 0}));
  EXPECT_THAT(shares({.temperature = 0}), Near({0, 1, 0}));
}

TEST(Sampling, AppliesTopKBeforeTopP) {
  EXPECT_THAT(shares({.temperature = 1, .top_p = 1, .top_k = 2}), Near({0, 2 / 3.0, 1 / 3.0}));
  EXPECT_THAT(shares({.temperature = 1, .top_p = 0.65, .top_k = 2}), Near({0, 1, 0}));
  EXPECT_THAT(shares({.temperature = 1, .top_p = 1, .top_k = 9}), Near({0.1, 0.6, 0.3}));
}

TEST(Sampling, SequencesDrawIndependently) {
  EXPECT_THAT(shares({.temperature = 1, .top_p = 1}, /*across=*/true), Near({0.1, 0.6, 0.3}));
}

TEST(Sampling, RefusesLogitsThatAreNotFinite) {
  const std::vector<Draw> draws(2);
  for (const float bad : {NAN, INFINITY}) {
    const at::Tensor logits = at::tensor({0.F, 1.F, 0.F, bad}).view({2, 2});
    EXPECT_THROW(sample_tokens(logits, {.temperature = 0}, draws), std::runtime_error);
    EXPECT_THROW(sample_tokens(logits, {}, draws), std::runtime_error);
  }
}

}  // namespace
}  // namespace trainyard
