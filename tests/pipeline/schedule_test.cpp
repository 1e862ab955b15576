#include "pipeline/train/schedule.h"

#include <gtest/gtest.h>

#include "tests/support/configs.h"

namespace trainyard {
namespace {

Schedule schedule_of(const std::vector<std::string>& settings, Position start = {}) {
  return {Config({overrides({"optimizer.lr=2", "optimizer.warmup_steps=10", "train.steps=110",
                             "train.batch_size=8"}),
                  overrides(settings)}),
          {.samples = 50, .context = 128},
          start};
}

TEST(Schedule, LearningRates) {
  const std::vector<std::int64_t> steps{1, 10, 35, 60, 99, 110};
  const std::map<std::string, std::vector<double>> expected{
      {"constant", {0.2, 2, 2, 2, 2, 2}},
      {"linear", {0.2, 2, 1.55, 1.1, 0.398, 0.2}},
      {"cosine", {0.2, 2, 1.73640, 1.1, 0.25321, 0.2}},
      {"wsd", {0.2, 2, 2, 2, 1.1, 0.2}}};
  for (const auto& [shape, rates] : expected) {
    const Schedule schedule = schedule_of({"optimizer.schedule=" + shape});
    for (std::size_t at = 0; at < steps.size(); ++at) {
      EXPECT_NEAR(schedule.learning_rate(steps[at]), rates[at], 1e-5)
          << shape << " at step " << steps[at];
    }
  }
  EXPECT_EQ(schedule_of({"optimizer.schedule=wsd"}).last_step_before_decay(), 88);
}

TEST(Schedule, EpochsAndTokensEndWithAShortBatch) {
  const Schedule epochs = schedule_of({"train.epochs=1.5"});
  EXPECT_EQ(epochs.total_steps(), 10);
  EXPECT_EQ(epochs.rows_after({8, 64}), 8);
  EXPECT_EQ(epochs.rows_after({9, 72}), 3);
  EXPECT_EQ(schedule_of({"train.tokens=2049"}).total_samples(), 17);
}

TEST(Schedule, GoesOnFromAnotherRunsPlaceWithAnotherBatchSize) {
  EXPECT_EQ(schedule_of({"train.epochs=2"}, {.step = 30, .samples = 60}).total_steps(), 35);
  EXPECT_EQ(schedule_of({}, {.step = 100, .samples = 60}).total_samples(), 140);
}

}  // namespace
}  // namespace trainyard
