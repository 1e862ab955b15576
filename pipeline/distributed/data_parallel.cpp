#include "pipeline/distributed/data_parallel.h"

#include <ATen/ATen.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace trainyard::distributed {

DistributedDataParallel::DistributedDataParallel(Group& group, const models::ParameterStore& store,
                                                 bool sharded)
    : group_(group),
      store_(store),
      sharded_(sharded && group.size() > 1),
      shards_(store.layout().shards(group.size())),
      first_started_(store.layout().buckets().size()) {}

at::Tensor DistributedDataParallel::gradient_shard() const {
  return shards_[group_.rank()].of(store_.gradient());
}

void DistributedDataParallel::reduce_down_to(std::size_t bucket) {
  if (group_.size() == 1) return;
  while (first_started_ > bucket) {
    const models::Range range = store_.layout().buckets()[--first_started_];
    if (range.size == 0) continue;
    if (!sharded()) {
      std::vector<at::Tensor> gradient{range.of(store_.gradient())};
      under_way_.push_back(group_.backend().allreduce(gradient));
      continue;
    }
    for (std::int64_t owner = 0; owner < std::ssize(shards_); ++owner) {
      const models::Range part = range.overlap(shards_[owner]);
      if (part.size == 0) continue;
      std::vector<at::Tensor> gradient{part.of(store_.gradient())};
      under_way_.push_back(group_.backend().reduce(gradient, {.rootRank = owner}));
    }
  }
}

void DistributedDataParallel::finish_reductions() {
  reduce_down_to(0);
  first_started_ = store_.layout().buckets().size();
  wait();
}

void DistributedDataParallel::sum(const std::vector<at::Tensor>& tensors) {
  if (group_.size() == 1) return;
  std::vector<at::Tensor> joined{at::cat(tensors)};
  under_way_.push_back(group_.backend().allreduce(joined));
  wait();
  std::int64_t first = 0;
  for (const at::Tensor& tensor : tensors) {
    tensor.copy_(joined[0].narrow(0, first, tensor.numel()));
    first += tensor.numel();
  }
}

void DistributedDataParallel::maximum(const at::Tensor& tensor) {
  if (group_.size() == 1) return;
  std::vector<at::Tensor> tensors{tensor};
  under_way_.push_back(group_.backend().allreduce(tensors, {.reduceOp = c10d::ReduceOp::MAX}));
  wait();
}

void DistributedDataParallel::all_gather_weights() {
  if (!sharded_) return;
  // The update has cleared only the owned gradients.
  store_.gradient().slice(0, 0, store_.owned().offset).zero_();
  store_.gradient().slice(0, store_.owned().end()).zero_();
  all_gather(store_.working());
}

void DistributedDataParallel::with_gathered(const at::Tensor& owned_part,
                                            const std::function<void(const at::Tensor&)>& use) {
  if (!sharded_) {
    use(owned_part);
    return;
  }
  // The gradient's buffer is idle, and nothing else may have room.
  gradient_shard().copy_(owned_part);
  all_gather(store_.gradient());
  group_.await([&] { store_.gradient()[0].item(); });  // so that the watchdog sees a GPU that hangs
  use(store_.gradient());
  store_.gradient().zero_();
}

void DistributedDataParallel::all_gather(const at::Tensor& flat) {
  for (std::int64_t owner = 0; owner < std::ssize(shards_); ++owner) {
    if (shards_[owner].size == 0) continue;
    std::vector<at::Tensor> part{shards_[owner].of(flat)};
    under_way_.push_back(group_.backend().broadcast(part, {.rootRank = owner}));
  }
  wait();
}

void DistributedDataParallel::wait() {
  for (const auto& work : under_way_) group_.await([&] { work->wait(); });
  under_way_.clear();
}

double bytes_sent_per_step(std::int64_t parameters, at::ScalarType precision, int ranks,
                           bool sharded) {
  // Once round the ring with the fp32 gradient, and once more with its sum or the new weights.
  const std::size_t per_parameter =
      sizeof(float) + at::elementSize(sharded ? precision : at::kFloat);
  return static_cast<double>(parameters * per_parameter) * (ranks - 1) / ranks;
}

}  // namespace trainyard::distributed
