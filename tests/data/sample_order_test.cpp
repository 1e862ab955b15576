#include "data/sample_order.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace trainyard::data {
namespace {

using Order = std::vector<std::int64_t>;

Order epoch_of(std::uint64_t seed, std::int64_t windows, std::int64_t epoch,
               std::span<const WeightedWindows> sources = {}) {
  Order order(windows);
  for (std::int64_t at = 0; at < windows; ++at)
    order[at] = window_of_sample(seed, windows, (epoch * windows) + at, sources);
  return order;
}

TEST(SampleOrder, EachEpochIsAShuffleOfAllWindows) {
  std::mt19937_64 random(1);
  for (std::int64_t round = 1; round < 200; ++round) {
    Order all(round < 70 ? round : 1 + (random() % 5000));
    std::iota(all.begin(), all.end(), 0);
    Order order =
        epoch_of(random(), std::ssize(all), static_cast<std::int64_t>(random() % 1'000'000));
    std::ranges::sort(order);
    ASSERT_EQ(order, all) << "round " << round;
  }
}

TEST(SampleOrder, DiffersByEpochAndSeed) {
  EXPECT_NE(epoch_of(1, 100, 0), epoch_of(1, 100, 1));
  EXPECT_NE(epoch_of(1, 100, 1), epoch_of(2, 100, 0));
  EXPECT_FALSE(std::ranges::is_sorted(epoch_of(1, 100, 0)));
}

TEST(SampleOrder, SourcesGetTheirShareAndRepeatNoWindowBeforeAllHaveHadTheirTurn) {
  constexpr int kEpochs = 3;
  std::mt19937_64 random(2);
  for (int round = 0; round < 200; ++round) {
    std::vector<WeightedWindows> sources(1 + (random() % 5));
    std::int64_t windows = 0;
    double total = 0;
    for (WeightedWindows& source : sources) {
      source = {windows, static_cast<std::int64_t>(1 + (random() % 200)),
                static_cast<double>((random() % 7) + (total == 0 ? 1 : 0)) / 3};
      windows += source.count;
      total += source.weight;
    }
    std::vector<int> draws(windows);
    for (int epoch = 0; epoch < kEpochs; ++epoch) {
      for (const std::int64_t window : epoch_of(round, windows, epoch, sources)) ++draws.at(window);
    }
    for (const WeightedWindows& source : sources) {
      const auto own = std::span(draws).subspan(source.first, source.count);
      ASSERT_NEAR(std::reduce(own.begin(), own.end()), kEpochs * windows * source.weight / total,
                  source.weight > 0 ? kEpochs : 0)
          << "round " << round;
      ASSERT_LE(std::ranges::max(own) - std::ranges::min(own), 1) << "round " << round;
    }
  }
}

}  // namespace
}  // namespace trainyard::data
