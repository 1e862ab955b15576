#pragma once

#include "pipeline/config/config.h"
#include "pipeline/hardware/memory_budget.h"
#include "pipeline/train/memory_estimate.h"
#include "pipeline/train/workload.h"

namespace trainyard {

// How a step is fitted into memory. It changes the result by rounding alone.
struct MemoryPlan {
  std::int64_t micro_batch_size = 1;  // in rows of the usual length; see Workload::capacity
  models::Backward backward = {};
  int shards = 1;  // among so many processes the optimizer's state is divided
  bool shards_weights = false;
  bool offload = false;

  [[nodiscard]] models::Shard shard_of(int rank) const {
    return {rank % shards, shards, shards_weights, offload};
  }
  // By the names of the settings.
  [[nodiscard]] Json json() const;
  // As in "8 sequences at a time, with recomputation of 5 blocks".
  [[nodiscard]] std::string describe() const;
};

// Ranks the plans that the settings allow by their speed. All ranks come to the same answers.
class MemoryPlanner {
 public:
  MemoryPlanner(const Config& config, const models::ModelSpec& spec,
                const models::Placement& placement, int processes, hardware::MemoryBudget budget,
                const data::RowSurvey& rows = {});

  // The fastest that should fit. If none does, std::invalid_argument says what is needed.
  [[nodiscard]] MemoryPlan first() const;
  // The fastest that is clearly smaller than one that has run out of memory; throws if there is
  // none. With `under_way`, the optimizer's state stays where it is.
  [[nodiscard]] MemoryPlan after(const MemoryPlan& failed, bool under_way) const;
  // Where the plan is not what the settings may lead a user to expect.
  void warn_about(const MemoryPlan& plan, const TrainSettings& train) const;
  // What --dry-run prints about the first plan.
  [[nodiscard]] Json forecast() const;
  [[nodiscard]] const Workload& workload() const { return workload_; }

 private:
  void rank_plans(const TrainSettings& train);
  [[nodiscard]] double cost_of(const MemoryPlan& plan) const;
  [[nodiscard]] double host_bytes(const MemoryPlan& plan) const;
  [[nodiscard]] double pass_bytes(const MemoryPlan& plan) const;
  [[nodiscard]] double peak_bytes(const MemoryPlan& plan) const;
  [[nodiscard]] double needed_bytes(const MemoryPlan& plan) const;
  [[nodiscard]] MemoryPlan smallest() const;
  [[nodiscard]] double least_gib() const;
  [[nodiscard]] std::string suggest_adapters() const;
  [[nodiscard]] std::string explain_need() const;

  MemoryEstimate estimate_;
  bool on_gpu_;
  bool tries_given_;
  int processes_;
  std::string ways_to_fit_;
  hardware::MemoryBudget budget_;
  Workload workload_;
  std::vector<MemoryPlan> plans_;  // the fastest first
  std::string offloading_needs_;   // if the host has too little memory for it
  std::optional<std::pair<models::ModelSpec, models::Placement>> to_suggest_for_;  // if pretrained
};

}  // namespace trainyard
