#pragma once

#include <optional>
#include <string>

#include "pipeline/config/config.h"
#include "pipeline/distributed/group.h"
#include "pipeline/hardware/device.h"
#include "pipeline/hardware/memory_budget.h"

namespace trainyard::models {
struct Placement;
}

namespace trainyard::distributed {

// The device and threads that a config asks for, ready to use. What the machine cannot give
// throws std::invalid_argument: a GPU that is there but unusable never means the CPU.
class Machine {
 public:
  // All ranks of the group make theirs together. In a dry run, run.processes and
  // run.max_gpu_memory may describe GPUs that are not here; such a machine can only plan.
  explicit Machine(const Config& config, Group& group = Group::alone(), bool is_dry_run = false);

  [[nodiscard]] Group& group() const { return group_; }
  // The group's size; in a dry run, what it would be.
  [[nodiscard]] int processes() const { return processes_; }
  // The least of any rank.
  [[nodiscard]] const hardware::MemoryBudget& memory() const { return memory_; }
  [[nodiscard]] const std::optional<hardware::Gpu>& gpu() const { return gpu_; }
  // Of this job, this one included.
  [[nodiscard]] int processes_on_gpu() const { return processes_on_gpu_; }
  [[nodiscard]] std::string device_name() const;
  [[nodiscard]] bool fused() const { return fused_; }
  [[nodiscard]] bool is_elsewhere() const { return is_elsewhere_; }
  // Whether train.shard asks for that, needed or not.
  [[nodiscard]] bool shards_weights() const { return shards_weights_; }

  // Resolves "auto" to the run's `earlier` precision where that runs well here, else to the
  // device's best. A run under way also gives up a precision that the GPU lacks.
  [[nodiscard]] std::string precision(const Text& setting, const std::string& earlier = "") const;
  [[nodiscard]] models::Placement placement(const std::string& precision) const;
  // Versions and hardware, for the manifest.
  [[nodiscard]] Json describe() const;

 private:
  void assume_gpus(const Config& config);
  void share_with_other_ranks(const Config& config);
  // The cause and its fix; empty if there is none.
  [[nodiscard]] std::string obstacle_to(const std::string& precision) const;

  Group& group_;
  int processes_;
  bool shards_weights_;
  bool uses_graphs_;
  bool is_elsewhere_;
  std::optional<hardware::Gpu> gpu_;
  int processes_on_gpu_ = 1;
  bool fused_ = false;
  int threads_ = 1;
  hardware::MemoryBudget memory_;
};

// The launcher's count if there is one, else how many the config asks for.
int process_count(const Config& config, const Membership& member);

}  // namespace trainyard::distributed
