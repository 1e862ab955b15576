#include "pipeline/train/micro_batch.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "models/ops/cross_entropy.h"

namespace trainyard {

static_assert(data::kNoTarget == ops::kMasked);

MicroBatch::MicroBatch(std::int64_t most_rows, std::int64_t length, at::Device device)
    : memory_(at::empty({2 * most_rows, length}, at::dtype(at::kInt).device(device))) {}

void MicroBatch::fill(const data::Batch& batch, std::int64_t first_row, std::int64_t rows) {
  TORCH_CHECK(batch.length == memory_.size(1), "a batch's rows must fill the context");
  filled_ = memory_.narrow(0, 0, 2 * rows).view({2, rows, batch.length});
  const std::int64_t capacity = rows * batch.length;
  const std::int64_t begin = first_row * batch.length;
  const std::int64_t count = std::min(capacity, std::ssize(batch.inputs) - begin);
  const at::Tensor on_host =
      memory_.is_cuda() ? at::empty(filled_.sizes(), at::dtype(at::kInt).pinned_memory(true))
                        : filled_;
  auto* inputs = on_host.data_ptr<data::Token>();
  auto* targets = inputs + capacity;
  std::fill(std::copy_n(batch.inputs.begin() + begin, count, inputs), targets, 0);
  std::fill(std::copy_n(batch.targets.begin() + begin, count, targets), targets + capacity,
            data::kNoTarget);
  if (memory_.is_cuda()) filled_.copy_(on_host, /*non_blocking=*/true);
}

}  // namespace trainyard
