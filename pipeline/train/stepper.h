#pragma once

#include <c10/core/Event.h>

#include <deque>
#include <functional>
#include <optional>

#include "data/loader.h"
#include "models/language_model.h"
#include "pipeline/train/optimizer.h"

namespace trainyard {

struct StepResult {
  double learning_rate = 0;
  std::int64_t rows = 0;
  std::int64_t targets = 0;
  ops::StepState state;
};

// One optimizer step, as both `train` and `bench` run it. The host only queues work, and learns a
// step's outcome while the device is busy with the next.
class Stepper {
 public:
  static constexpr std::size_t kStepsAhead = 2;

  Stepper(models::LanguageModel& model, Optimizer& optimizer, std::int64_t micro_batch_size,
          bool use_graphs);

  void submit(const data::Batch& batch, double learning_rate);
  // Waits for the oldest step, if more than `in_flight` are under way.
  std::optional<StepResult> finish_beyond(std::size_t in_flight);

 private:
  // Runs as it is the first time, which lets the libraries set themselves up, then from a graph.
  class Replayable {
   public:
    Replayable(std::function<void()> work, bool use_graph);
    void operator()();

   private:
    std::function<void()> work_;
    bool wants_graph_;
    bool warm_ = false;
  };

  struct Pending {
    StepResult result;
    at::Tensor state_on_host;
    std::optional<c10::Event> copied;
  };

  void stage_rows(const data::Batch& batch, std::int64_t first);
  void accumulate();

  models::LanguageModel& model_;
  Optimizer& optimizer_;
  at::Tensor micro_batch_;  // [2, rows, length]: inputs and targets, at a fixed address
  Replayable accumulate_;
  Replayable update_;
  std::deque<Pending> pending_;
};

}  // namespace trainyard
