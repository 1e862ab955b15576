#include "pipeline/generate/sampling.h"

#include <gmock/gmock.h>

#include <cmath>
#include <vector>

namespace trainyard {
namespace {

std::vector<double> shares(const SamplingOptions& options) {
  constexpr int kDraws = 20000;
  const std::vector<float> logits{std::log(0.1F), std::log(0.6F), std::log(0.3F)};
  std::vector<double> found(3);
  for (int position = 0; position < kDraws; ++position)
    found[sample_token(logits, options, position)] += 1.0 / kDraws;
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

}  // namespace
}  // namespace trainyard
