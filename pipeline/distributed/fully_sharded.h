#pragma once

#include <array>
#include <optional>

#include "pipeline/distributed/data_parallel.h"

namespace trainyard::distributed {

// Each rank has a piece of each bucket (ZeRO stage 3). A bucket is all-gathered into its slot one
// block ahead of its use, and its gradient is reduce-scattered behind backward.
//
// The ranks that hold one copy of the model together are neighbours. If there are several copies,
// the last pass also all-reduces each piece of the gradient among them (hybrid sharding).
//
// A pass is a fixed list of stages. What the model does not reach, as when memory runs out, is run
// by end_pass(), so that all ranks make the same collectives.
class FullyShardedDataParallel final : public DataParallel {
 public:
  // All ranks call it before they make their stores, which some may fail to do.
  static void connect(Group& group, const models::Shard& shard);

  FullyShardedDataParallel(Group& group, const models::ParameterStore& store);

  [[nodiscard]] bool communicates(bool /*is_last*/) const override { return true; }
  [[nodiscard]] bool last_pass_differs() const override { return copies_ > 1; }
  void begin_training(bool is_last) override;
  void begin_inference() override;
  void before_forward(std::size_t bucket) override { run_stages_before(bucket + 1); }
  void after_backward(std::size_t bucket) override { run_stages_before((2 * buckets_) - bucket); }
  void end_pass() override;
  void join() override;
  [[nodiscard]] double bytes_sent(std::int64_t passes) const override;

  [[nodiscard]] at::Tensor gradient_shard() const override;
  void edit_whole_gradients(const EditGradient& edit) override;
  [[nodiscard]] at::Tensor gather(const at::Tensor& owned, std::size_t bucket, int root) override;

 private:
  struct Slot {
    std::optional<std::size_t> weights_of;
    Works gathering;
    std::optional<std::size_t> gradient_of;  // while that is being reduced
    Works reducing;
  };

  void begin_pass(std::size_t stages);
  void run_stages_before(std::size_t end);
  void enter(std::size_t bucket);
  void leave(std::size_t bucket);
  void start_gathering(std::size_t bucket);
  void start_all_gather(at::Tensor whole, at::Tensor piece, Works& works);
  void start_reducing(std::size_t bucket);
  void finish_reducing(Slot& slot);
  // Both between the ranks' pieces of the gradient and the slot of one of them.
  void start_collecting(std::size_t bucket, int root, Works& works);
  void start_scattering(std::size_t bucket, int root, Works& works);

  [[nodiscard]] Slot& slot_of(std::size_t bucket);
  [[nodiscard]] at::Tensor own_gradient(std::size_t bucket) const;
  [[nodiscard]] std::vector<std::vector<at::Tensor>> pieces_on(int root, std::size_t bucket) const;

  std::size_t buckets_;
  models::Shard shard_;
  int copies_;
  c10d::Backend& within_copy_;
  c10d::Backend* across_copies_;  // null if there is only one
  std::array<Slot, models::Slots::kCount> slots_;
  // Of the pass under way: a stage before each bucket's forward, and one after each backward.
  std::size_t stages_ = 0;
  std::size_t next_stage_ = 0;
  bool is_last_ = false;
  Works summing_copies_;
};

}  // namespace trainyard::distributed
