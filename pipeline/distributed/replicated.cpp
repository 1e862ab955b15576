#include "pipeline/distributed/replicated.h"

#include <ATen/ATen.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace trainyard::distributed {

DistributedDataParallel::DistributedDataParallel(Group& group, const models::ParameterStore& store)
    : DataParallel(group, store), shards_(store.layout().shards(group.size())) {}

void DistributedDataParallel::begin_training(bool is_last) {
  unreduced_ = communicates(is_last) ? store().layout().buckets().size() : 0;
}

void DistributedDataParallel::after_backward(std::size_t bucket) {
  while (unreduced_ > bucket) {
    const models::Range range = store().layout().buckets()[--unreduced_];
    if (range.size == 0) continue;
    if (!is_sharded()) {
      std::vector<at::Tensor> gradient{range.of(store().gradient())};
      under_way_.push_back(group().backend().allreduce(gradient));
      continue;
    }
    for (std::int64_t owner = 0; owner < std::ssize(shards_); ++owner) {
      const models::Range part = range.overlap(shards_[owner]);
      if (part.size == 0) continue;
      std::vector<at::Tensor> gradient{part.of(store().gradient())};
      under_way_.push_back(group().backend().reduce(gradient, {.rootRank = owner}));
    }
  }
}

void DistributedDataParallel::end_pass() {
  after_backward(0);
  wait_for(under_way_);
}

// Once round the ring with the fp32 gradient, and once more with its sum or the new weights.
double DistributedDataParallel::bytes_sent(std::int64_t /*passes*/) const {
  const std::size_t each =
      sizeof(float) + (is_sharded() ? store().working().element_size() : sizeof(float));
  return static_cast<double>(store().layout().trainable_count() * each) * (group().size() - 1) /
         group().size();
}

at::Tensor DistributedDataParallel::gradient_shard() const {
  return shards_[group().rank()].of(store().gradient());
}

models::Range DistributedDataParallel::owned_range() const {
  return is_sharded() ? shards_[group().rank()] : models::Range{0, store().layout().size()};
}

void DistributedDataParallel::edit_whole_gradients(const EditGradient& edit) {
  edit(owned_range(), owned_range().of(store().gradient()));
}

void DistributedDataParallel::end_update() {
  if (!is_sharded()) return;
  // The update has cleared only the owned gradients.
  store().gradient().slice(0, 0, owned_range().offset).zero_();
  store().gradient().slice(0, owned_range().end()).zero_();
  all_gather(store().working(), {0, store().layout().size()});
  wait_for(under_way_);
}

at::Tensor DistributedDataParallel::gather(const at::Tensor& owned, std::size_t bucket,
                                           int /*root*/) {
  const models::Range range = store().layout().buckets()[bucket];
  if (!is_sharded()) return range.of(owned);
  if (const models::Range own = range.overlap(owned_range()); own.size > 0)
    own.of(store().gradient()).copy_(store().owned().piece(bucket).of(owned));
  all_gather(store().gradient(), range);
  wait_on_host(under_way_);
  return store().whole_gradient(bucket);
}

void DistributedDataParallel::all_gather(const at::Tensor& flat, models::Range range) {
  for (std::int64_t owner = 0; owner < std::ssize(shards_); ++owner) {
    const models::Range part = range.overlap(shards_[owner]);
    if (part.size == 0) continue;
    std::vector<at::Tensor> tensors{part.of(flat)};
    under_way_.push_back(group().backend().broadcast(tensors, {.rootRank = owner}));
  }
}

}  // namespace trainyard::distributed
