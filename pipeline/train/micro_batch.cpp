#include "pipeline/train/micro_batch.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "models/ops/cross_entropy.h"

namespace trainyard {

static_assert(data::kNoTarget == ops::kMasked);

MicroBatch::MicroBatch(std::int64_t most_rows, std::int64_t length, at::Device device)
    : memory_(at::empty({most_rows * ((2 * length) + 1)}, at::dtype(at::kInt).device(device))) {}

void MicroBatch::reshape(std::int64_t rows, std::int64_t length) {
  tokens_ = memory_.narrow(0, 0, 2 * rows * length).view({2, rows, length});
  keys_ = memory_.narrow(0, tokens_.numel(), rows);
}

void MicroBatch::fill(const data::Batch& batch, std::int64_t first_row, std::int64_t rows,
                      std::int64_t length) {
  reshape(rows, length);
  const at::Tensor filled = memory_.narrow(0, 0, tokens_.numel() + rows);
  const at::Tensor on_host =
      memory_.is_cuda() ? at::empty(filled.sizes(), at::dtype(at::kInt).pinned_memory(true))
                        : filled;
  auto* inputs = on_host.data_ptr<data::Token>();
  auto* targets = std::fill_n(inputs, rows * length, 0);
  auto* keys = std::fill_n(targets, rows * length, data::kNoTarget);
  std::fill_n(keys, rows, 0);
  const std::int64_t columns = std::min(length, batch.length);
  for (std::int64_t row = 0; row < std::min(rows, batch.rows - first_row); ++row) {
    const std::int64_t from = (first_row + row) * batch.length;
    std::copy_n(batch.inputs.begin() + from, columns, inputs + (row * length));
    std::copy_n(batch.targets.begin() + from, columns, targets + (row * length));
    keys[row] = batch.dropout_keys[first_row + row];
  }
  if (memory_.is_cuda()) filled.copy_(on_host, /*non_blocking=*/true);
}

}  // namespace trainyard
