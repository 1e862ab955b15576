#pragma once

#include "pipeline/distributed/data_parallel.h"

namespace trainyard::distributed {

// Each rank has all weights, and the gradient is reduced behind the last pass's backward.
//
// Unsharded, each rank gets the summed gradient and makes the whole update. Sharded (ZeRO stage 1),
// each part of the gradient is summed on its owner alone, who sends back the new working weights.
class DistributedDataParallel final : public DataParallel {
 public:
  DistributedDataParallel(Group& group, const models::ParameterStore& store);

  [[nodiscard]] bool communicates(bool is_last) const override {
    return is_last && group().size() > 1;
  }
  [[nodiscard]] bool last_pass_differs() const override { return group().size() > 1; }
  void begin_training(bool is_last) override;
  void after_backward(std::size_t bucket) override;
  void end_pass() override;
  [[nodiscard]] double bytes_sent(std::int64_t passes) const override;

  [[nodiscard]] at::Tensor gradient_shard() const override;
  void edit_whole_gradients(const EditGradient& edit) override;
  void end_update() override;
  [[nodiscard]] at::Tensor gather(const at::Tensor& owned, std::size_t bucket, int root) override;

 private:
  [[nodiscard]] bool is_sharded() const { return store().shard().count > 1; }
  [[nodiscard]] models::Range owned_range() const;
  // Starts to send each shard's part of this range from its owner to all.
  void all_gather(const at::Tensor& flat, models::Range range);

  std::vector<models::Range> shards_;  // by rank
  std::size_t unreduced_ = 0;          // so many of the first buckets
  Works under_way_;
};

}  // namespace trainyard::distributed
