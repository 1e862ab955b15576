#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "models/parameters/store.h"
#include "pipeline/distributed/group.h"

namespace trainyard::distributed {

// Keeps the ranks' copies of one parameter store in step. On a GPU no call waits on the host, so
// all can be part of a CUDA graph.
//
// Unsharded, each rank gets the summed gradient and makes the whole update. Sharded (ZeRO stage 1),
// each part of the gradient is summed on its owner alone, who sends back the new working weights.
//
// Not c10d::Reducer: it needs autograd's gradient hooks, which our backward bypasses, and it only
// all-reduces.
class DistributedDataParallel {
 public:
  // With `sharded`, the store owns this rank's shard.
  DistributedDataParallel(Group& group, const models::ParameterStore& store, bool sharded);

  [[nodiscard]] Group& group() const { return group_; }
  [[nodiscard]] const models::ParameterStore& store() const { return store_; }
  [[nodiscard]] bool sharded() const { return sharded_; }
  // This rank's part of the summed gradient, of which it measures the norm.
  [[nodiscard]] at::Tensor gradient_shard() const;

  // Starts to reduce this bucket, and any later one that has not started. Backward goes on.
  void reduce_down_to(std::size_t bucket);
  // Starts the rest and waits for all. The other ranks count on that, even if backward has failed.
  void finish_reductions();

  // Replaces each fp32 tensor with its sum over the ranks, in one collective.
  void sum(const std::vector<at::Tensor>& tensors);
  // Replaces each value of a dense tensor with the largest of any rank.
  void maximum(const at::Tensor& tensor);
  // After each rank has updated what it owns.
  void all_gather_weights();
  // Between steps: puts the ranks' owned parts of an fp32 buffer together, for the time of `use`.
  void with_gathered(const at::Tensor& owned_part,
                     const std::function<void(const at::Tensor&)>& use);

 private:
  void all_gather(const at::Tensor& flat);
  void wait();

  Group& group_;
  const models::ParameterStore& store_;
  bool sharded_;
  std::vector<models::Range> shards_;  // by rank
  std::size_t first_started_;
  std::vector<c10::intrusive_ptr<c10d::Work>> under_way_;
};

// What each rank sends in one step if the collectives go round a ring.
double bytes_sent_per_step(std::int64_t parameters, at::ScalarType precision, int ranks,
                           bool sharded);

}  // namespace trainyard::distributed
