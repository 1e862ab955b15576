#include "pipeline/train/micro_batch.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <numeric>

#include "models/ops/cross_entropy.h"

namespace trainyard {
namespace {

static_assert(data::kNoTarget == ops::kMasked);

// Tokens, targets, positions and dropout keys, then the segments' offsets.
std::int64_t values_for(std::int64_t rows, std::int64_t length) {
  return (4 * rows * length) + rows + 1;
}

}  // namespace

MicroBatch::MicroBatch(std::int64_t most_rows, std::int64_t length, at::Device device)
    : memory_(at::empty({values_for(most_rows, length)}, at::dtype(at::kInt).device(device))) {}

void MicroBatch::reshape(std::int64_t rows, std::int64_t length) {
  const std::int64_t count = rows * length;
  const auto part = [&](std::int64_t index) { return memory_.narrow(0, index * count, count); };
  targets_ = part(1);
  inputs_ = {.tokens = part(0),
             .positions = part(2),
             .segments = {memory_.narrow(0, 4 * count, rows + 1), length},
             .dropout_keys = part(3)};
}

void MicroBatch::fill(const data::Batch& batch, std::int64_t first_row, std::int64_t rows,
                      std::int64_t length) {
  reshape(rows, length);
  const at::Tensor filled = memory_.narrow(0, 0, values_for(rows, length));
  const at::Tensor on_host =
      memory_.is_cuda() ? at::empty(filled.sizes(), at::dtype(at::kInt).pinned_memory(true))
                        : filled;
  const std::int64_t count = rows * length;
  auto* tokens = on_host.data_ptr<std::int32_t>();
  auto* targets = std::fill_n(tokens, count, 0);
  auto* positions = std::fill_n(targets, count, data::kNoTarget);
  auto* keys = std::fill_n(positions, count, 0);
  auto* offsets = std::fill_n(keys, count, 0);
  for (std::int64_t row = 0; row <= rows; ++row)
    offsets[row] = static_cast<std::int32_t>(row * length);
  for (std::int64_t row = 0; row < std::min(rows, batch.rows - first_row); ++row) {
    const std::int64_t from = (first_row + row) * batch.length;
    const std::int64_t to = row * length;
    const std::int64_t used = batch.used_length(first_row + row, 1);
    std::copy_n(batch.inputs.begin() + from, used, tokens + to);
    std::copy_n(batch.targets.begin() + from, used, targets + to);
    std::iota(positions + to, positions + to + used, 0);
    std::fill_n(keys + to, used, batch.dropout_keys[first_row + row]);
  }
  if (memory_.is_cuda()) filled.copy_(on_host, /*non_blocking=*/true);
}

}  // namespace trainyard
