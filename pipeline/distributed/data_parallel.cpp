#include "pipeline/distributed/data_parallel.h"

#include <ATen/ATen.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "pipeline/distributed/fully_sharded.h"
#include "pipeline/distributed/replicated.h"

namespace trainyard::distributed {

std::unique_ptr<DataParallel> DataParallel::attach(Group& group, models::LanguageModel& model) {
  std::unique_ptr<DataParallel> parallel;
  if (model.store().shard().of_weights) {
    parallel = std::make_unique<FullyShardedDataParallel>(group, model.store());
  } else {
    parallel = std::make_unique<DistributedDataParallel>(group, model.store());
  }
  if (group.size() > 1) model.set_hooks(*parallel);
  return parallel;
}

void DataParallel::sum(const std::vector<at::Tensor>& tensors) {
  if (group_.size() == 1) return;
  std::vector<at::Tensor> joined{at::cat(tensors)};
  Works works{group_.backend().allreduce(joined)};
  wait_for(works);
  std::int64_t first = 0;
  for (const at::Tensor& tensor : tensors) {
    tensor.copy_(joined[0].narrow(0, first, tensor.numel()));
    first += tensor.numel();
  }
}

void DataParallel::maximum(const at::Tensor& tensor) {
  if (group_.size() == 1) return;
  std::vector<at::Tensor> tensors{tensor};
  Works works{group_.backend().allreduce(tensors, {.reduceOp = c10d::ReduceOp::MAX})};
  wait_for(works);
}

void DataParallel::wait_for(Works& works) {
  for (const auto& work : works) group_.await([&] { work->wait(); });
  works.clear();
}

void DataParallel::wait_on_host(Works& works) {
  wait_for(works);
  group_.await([&] { store_.gradient().slice(0, 0, 1).cpu(); });
}

}  // namespace trainyard::distributed
