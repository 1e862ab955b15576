#pragma once

#include <c10/core/Event.h>

#include <deque>
#include <map>
#include <optional>

#include "models/layers/packed_batch.h"
#include "pipeline/train/delayed_scaling.h"
#include "pipeline/train/memory_plan.h"
#include "pipeline/train/objective.h"
#include "pipeline/train/optimizer.h"

namespace trainyard {

// Over all ranks.
struct StepResult {
  double learning_rate = 0;
  std::int64_t rows = 0;
  std::int64_t targets = 0;
  ops::StepState state;
  std::map<std::string, double> metrics;  // the objective's own
};

// One optimizer step, as both `train` and `bench` run it. The host only queues work, and learns a
// step's outcome while the device is busy with the next. All ranks make the same calls.
class Stepper {
 public:
  static constexpr std::size_t kStepsAhead = 2;

  struct Parts {
    models::LanguageModel& model;
    distributed::DataParallel& parallel;
    StepScalars& scalars;
    DelayedScaling& fp8;
    Optimizer& optimizer;
    Objective& objective;
  };

  Stepper(const Parts& parts, MemoryPlanner planner, MemoryPlan plan);

  // On a GPU, while the weights are still zero: tries the plan, and takes all the memory that the
  // graphs will need. False if any rank has too little.
  [[nodiscard]] bool set_up(bool use_graphs);

  // Later steps launch their kernels one by one.
  void drop_graphs();

  // `own_rows` is this rank's part of the batch, and may be empty. If a rank runs out of memory,
  // all take the step again with a smaller plan.
  void submit(const data::Batch& own_rows, double learning_rate);
  // Waits for the oldest step, if more than `in_flight` are under way.
  std::optional<StepResult> finish_beyond(std::size_t in_flight);

  [[nodiscard]] const MemoryPlan& plan() const { return plan_; }
  [[nodiscard]] data::Footprint capacity() const {
    return planner_.workload().capacity(plan_.micro_batch_size);
  }
  [[nodiscard]] bool uses_graphs() const { return !graphs_.empty(); }

 private:
  struct Pending {
    StepResult result;
    double terms = 1;
    at::Tensor state_on_host;
    at::Tensor sums_on_host;
    std::optional<c10::Event> copied;
  };

  void accumulate_within_memory(const data::Batch& own_rows);
  [[nodiscard]] bool accumulate(const data::Batch& own_rows);
  void replay(const data::Batch& own_rows, const data::Bin& bin, bool is_last);
  [[nodiscard]] models::BatchShape padded(const data::Footprint& room) const;
  void fill(const data::Batch& batch, const std::vector<std::size_t>& rows,
            const models::BatchShape& shape);
  void run_pass(bool is_last);
  void discard_gradients();
  void update();
  void capture_graphs();

  models::LanguageModel& model_;
  distributed::DataParallel& parallel_;
  StepScalars& scalars_;
  DelayedScaling& fp8_;
  Optimizer& optimizer_;
  Objective& objective_;
  distributed::Group& group_;
  MemoryPlanner planner_;
  MemoryPlan plan_;
  models::PackedBatch micro_batch_;
  bool ran_out_ = false;                     // of memory, on this rank and in this step
  std::vector<data::Footprint> footprints_;  // of the graphs; without them nothing is padded
  // By the index of the footprint, and by whether it is a last pass that differs.
  std::map<std::pair<std::size_t, bool>, hardware::Work> graphs_;
  hardware::Work update_ = [this] { update(); };
  std::deque<Pending> pending_;
};

}  // namespace trainyard
