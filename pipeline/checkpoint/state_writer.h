#pragma once

#include <future>
#include <mutex>

#include "pipeline/checkpoint/checkpoint.h"
#include "pipeline/distributed/data_parallel.h"

namespace trainyard {

// Gets the ranks' training state into checkpoints. All ranks make the same calls.
//
// Where it can, it copies the state to rank 0's host memory, from where a thread writes it while
// training goes on, and a later call throws that write's error. Otherwise training waits: with
// sharded weights, where the ranks write side by side, with offloading, and on a host without room.
class StateWriter {
 public:
  // Runs on rank 0, and calls its argument once for each folder.
  using Save = std::function<void(const WriteTensors&)>;

  // With `prepare`, the memory for the copy is made ready now, in the background.
  StateWriter(distributed::DataParallel& parallel, const models::LanguageModel& model,
              bool prepare);

  // So many of the first ranks write files.
  [[nodiscard]] int writers() const { return writers_; }

  // Between steps, with this rank's part of the state. It first waits for the write before.
  void start(const TrainingState& state, int folders, Save save);
  void check();
  void wait();

 private:
  void allocate();
  void copy_to_leader(const TrainingState& state);
  [[nodiscard]] nlohmann::json write_copy(const std::filesystem::path& folder) const;
  // Only rank 0 need know the folder.
  nlohmann::json write_together(const TrainingState& state, const std::filesystem::path& folder);

  distributed::DataParallel& parallel_;
  distributed::Group& group_;
  const models::LanguageModel& model_;
  int writers_;
  bool copies_;
  TrainingState copy_;
  std::vector<std::shared_ptr<void>> pins_;
  std::mutex writing_;
  std::future<void> under_way_;  // its destructor waits, so it follows what the thread uses
  distributed::Scope finishes_when_abandoned_;
};

}  // namespace trainyard
