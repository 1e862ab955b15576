#include "pipeline/train/memory_plan.h"

#include "data/sample_order.h"
#include "tests/support/configs.h"
#include "tests/support/temp_folder.h"
#include "tests/support/tensors.h"

namespace trainyard {
namespace {

// Llama at 1.1B parameters, whose state is 18.4 GiB. Planning needs no GPU.
MemoryPlanner planner(double gib, int processes, std::vector<std::string> settings = {},
                      double host_gib = 0, int ranks_per_host = 0) {
  settings.insert(settings.begin(), {"model.size=large", "train.batch_size=64"});
  const Config config({overrides(settings)});
  return {config,
          config.model_spec(32000),
          on_gpu(at::kBFloat16),
          processes,
          {gib * hardware::kGiB, 0, "the limit is", host_gib * hardware::kGiB, ranks_per_host}};
}

TEST(MemoryPlans, GiveUpSpeedOnlyAsMemoryShrinks) {
  EXPECT_EQ(planner(1000, 1).first().describe(), "32 sequences at a time");
  EXPECT_EQ(planner(42, 1).first().describe(), "8 sequences at a time");
  EXPECT_EQ(planner(21, 1).first().describe(),
            "4 sequences at a time, with recomputation of 21 blocks");
  EXPECT_EQ(planner(1000, 4).first().describe(), "16 sequences at a time");
  EXPECT_EQ(planner(16, 4).first().describe(), "2 sequences at a time, with a sharded optimizer");
}

TEST(MemoryPlans, RecomputeOnlyAsManyBlocksAsTheyMust) {
  const auto blocks = [](double gib, const char* setting) {
    return planner(gib, 1, {"train.micro_batch_size=8", "train.batch_size=8", setting})
        .first()
        .backward.recomputed_blocks;
  };
  EXPECT_EQ(blocks(50, "train.recompute=auto"), 0);
  EXPECT_EQ(blocks(50, "train.recompute=blocks"), 22);
  std::int64_t before = 0;
  for (const double gib : {21.5, 21.0, 20.5}) {
    const MemoryPlan plan = planner(gib, 1, {"train.batch_size=1"}).first();
    EXPECT_GT(plan.backward.recomputed_blocks, before) << gib;
    EXPECT_LT(plan.backward.recomputed_blocks, 22) << gib;
    before = plan.backward.recomputed_blocks;
  }
}

TEST(MemoryPlans, ShardTheWeightsOnlyIfNothingElseFits) {
  using testing::EndsWith;
  EXPECT_THAT(planner(10, 1, {}, 64).first().describe(), EndsWith("the optimizer offloaded"));
  EXPECT_THAT(planner(8, 8, {}, 64).first().describe(),
              EndsWith("a sharded optimizer, with the optimizer offloaded"));
  EXPECT_THAT(planner(8, 8).first().describe(), EndsWith("weights sharded over 8 processes"));
}

TEST(MemoryPlans, ShardWithinAHostWhereThatFits) {
  const auto shards = [](double gib) {
    return planner(gib, 16, {"train.shard=weights"}, 0, 4).first().shards;
  };
  EXPECT_EQ(shards(40), 4);
  EXPECT_EQ(shards(5), 16);
}

TEST(MemoryPlans, TheHostsMemoryIsCheckedBeforeOffloading) {
  EXPECT_THAT([] { return planner(1000, 1, {"train.offload=optimizer"}, 8); },
              Refuses("train.offload", "needs 14.3 GiB of host memory", "has 8.0 GiB"));
  EXPECT_THAT([] { return planner(10, 1, {}, 8).first(); },
              Refuses("needs at least", "more host memory"));
}

TEST(MemoryPlans, AGivenMicroBatchIsKeptIfItFitsAndNeverExceeded) {
  EXPECT_EQ(planner(1000, 1, {"train.micro_batch_size=5"}).first().micro_batch_size, 5);
  EXPECT_EQ(planner(42, 1, {"train.micro_batch_size=64"}).first().describe(),
            "8 sequences at a time");
}

TEST(MemoryPlans, FallingBackEndsWithRecomputationAndKeepsTheSharding) {
  const MemoryPlanner plans = planner(1000, 2);
  MemoryPlan plan = plans.first();
  for (int count = 0;
       count < 30 && !(plan.backward.recomputed_blocks >= 21 && plan.micro_batch_size == 1);
       ++count) {
    plan = plans.after(plan, /*under_way=*/true);
  }
  EXPECT_EQ(plan.describe(), "1 sequence at a time, with recomputation of 21 blocks");
  EXPECT_THROW(static_cast<void>(plans.after(plan, /*under_way=*/true)), std::runtime_error);
  EXPECT_EQ(plans.after(plan, /*under_way=*/false).shards, 2);
}

TEST(Workloads, OfExamplesArePlannedByTokensAndPaddedLittle) {
  const auto example = [](std::uint64_t index) {
    const auto tokens =
        static_cast<std::int64_t>(index % 200 == 0 ? 1000 : 60 + (data::mix(index) % 240));
    return data::Footprint{1, tokens, tokens * 2 / 3, 1, tokens};
  };
  data::RowSurvey survey{.largest = example(0)};
  for (std::uint64_t index = 0; index < 16384; ++index) survey.sample.push_back(example(index));
  const Workload work({64, 1, 1000}, survey);
  EXPECT_LT(work.capacity(64).tokens, 64 * 1000 / 4);
  EXPECT_EQ(work.capacity(1).tokens, 1000);

  const std::vector<data::Footprint> graphs = work.graph_footprints(64);
  std::int64_t real = 0;
  std::int64_t padded = 0;
  for (std::uint64_t first = 100'000; first < 110'000; first += 64) {
    std::vector<data::Footprint> rows(64);
    for (std::size_t index = 0; index < rows.size(); ++index) rows[index] = example(first + index);
    for (const data::Bin& bin : data::pack(rows, graphs.back())) {
      real += bin.footprint.tokens;
      padded += std::ranges::find_if(graphs, [&](const auto& room) {
                  return room.holds(bin.footprint);
                })->tokens;
    }
  }
  EXPECT_LT(padded, real * 106 / 100);
}

TEST(MemoryPlans, WhatCannotFitIsToldItsNeed) {
  EXPECT_THAT([] { return planner(10, 1, {"train.recompute=none"}).first(); },
              Refuses("needs at least", "18.4 GiB are weights", "the limit is 10.0 GiB",
                      "train.recompute", "more GPUs"));
}

}  // namespace
}  // namespace trainyard
