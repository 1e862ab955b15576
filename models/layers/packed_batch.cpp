#include "models/layers/packed_batch.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <numeric>

#include "data/sample_order.h"
#include "models/ops/cross_entropy.h"

namespace trainyard::models {
namespace {

static_assert(data::kNoTarget == ops::kMasked);

// These have a value for each token, and lie one after the other. The segments' offsets follow.
enum Field : std::uint8_t { kTokens, kPositions, kKeys, kTargets, kOrder, kInverseOrder, kFields };

// Where each token has a target the orders are left out, as the copy holds up a small model's step.
std::int64_t offsets_start(const BatchShape& shape) {
  return (shape.targets == shape.tokens ? kOrder : kFields) * shape.tokens;
}

std::int64_t values_for(const BatchShape& shape) {
  return offsets_start(shape) + shape.segments + 1;
}

// A packed batch while it is being written, on the host.
class Writer {
 public:
  Writer(const at::Tensor& memory, const BatchShape& shape)
      : memory_(memory.data_ptr<std::int32_t>()), shape_(shape) {
    std::fill_n(memory_, values_for(shape), 0);
    std::fill_n(field(kTargets), shape.tokens, data::kNoTarget);
  }

  void add(const data::Row& row) {
    std::ranges::copy(row.inputs, field(kTokens) + used_);
    std::ranges::copy(row.targets, field(kTargets) + used_);
    std::int32_t key = row.dropout_key;
    for (const std::int64_t length : row.segments) {
      std::iota(field(kPositions) + used_, field(kPositions) + used_ + length, 0);
      std::fill_n(field(kKeys) + used_, length, key);
      key = static_cast<std::int32_t>(data::mix(key) >> 33U);  // as the positions repeat
      end_segment(length);
    }
  }

  // Evenly over the spare segments, where attention costs the least. Returns all the lengths.
  std::vector<std::int64_t> pad() {
    for (std::int64_t spare = shape_.segments - std::ssize(lengths_); spare > 0; --spare)
      end_segment((shape_.tokens - used_) / spare);
    TORCH_CHECK(used_ == shape_.tokens, "the rows do not fit the batch's shape");
    return lengths_;
  }

  void move_targets_to_front() {
    std::int32_t* targets = field(kTargets);
    std::int32_t* order = field(kOrder);
    std::iota(order, order + shape_.tokens, 0);
    std::stable_partition(order, order + shape_.tokens,
                          [&](std::int32_t at) { return targets[at] != data::kNoTarget; });
    for (std::int32_t at = 0; at < shape_.tokens; ++at) field(kInverseOrder)[order[at]] = at;
    std::fill(std::remove(targets, order, data::kNoTarget), order, data::kNoTarget);
  }

 private:
  [[nodiscard]] std::int32_t* field(Field which) const { return memory_ + (which * shape_.tokens); }

  void end_segment(std::int64_t length) {
    TORCH_CHECK(shape_.ragged ? length <= shape_.longest : length == shape_.longest,
                "a segment of ", length, " tokens does not fit the batch's shape");
    used_ += length;
    lengths_.push_back(length);
    memory_[offsets_start(shape_) + std::ssize(lengths_)] = static_cast<std::int32_t>(used_);
  }

  std::int32_t* memory_;
  BatchShape shape_;
  std::int64_t used_ = 0;
  std::vector<std::int64_t> lengths_;
};

}  // namespace

BatchShape BatchShape::exact(const data::Footprint& rows, std::int64_t context) {
  // A rank without rows still runs a pass, for the sake of the reductions.
  if (rows.rows == 0) return {context, 1, 1, context, false};
  return {rows.tokens, std::max<std::int64_t>(rows.targets, 1), rows.segments, rows.longest,
          rows.tokens != rows.segments * context};
}

BatchShape BatchShape::padded(const data::Footprint& room, bool ragged) {
  const std::int64_t for_padding = ragged ? 1 + (room.tokens / room.longest) : 0;
  return {room.tokens, room.targets, room.segments + for_padding, room.longest, ragged};
}

PackedBatch::PackedBatch(const BatchShape& largest, at::Device device)
    : memory_(at::empty({(kFields * largest.tokens) + largest.segments + 1},
                        at::dtype(at::kInt).device(device))) {}

PackedBatch PackedBatch::of(const data::Batch& batch, std::int64_t context, at::Device device) {
  const BatchShape shape = BatchShape::exact(data::footprint_of(batch), context);
  std::vector<std::size_t> all(batch.size());
  std::iota(all.begin(), all.end(), 0);
  PackedBatch packed(shape, device);
  packed.fill(batch, all, shape);
  return packed;
}

void PackedBatch::reshape(const BatchShape& shape) {
  const auto view = [&](Field field, std::int64_t size) {
    return memory_.narrow(0, field * shape.tokens, size);
  };
  inputs_.tokens = view(kTokens, shape.tokens);
  inputs_.positions = view(kPositions, shape.tokens);
  inputs_.dropout_keys = view(kKeys, shape.tokens);
  inputs_.segments = ops::Segments{memory_.narrow(0, offsets_start(shape), shape.segments + 1),
                                   shape.longest, shape.ragged};
  targets_ = {view(kTargets, shape.targets)};
  if (shape.targets == shape.tokens) return;
  targets_.order = view(kOrder, shape.tokens);
  targets_.inverse_order = view(kInverseOrder, shape.tokens);
}

void PackedBatch::fill(const data::Batch& batch, const std::vector<std::size_t>& rows,
                       const BatchShape& shape) {
  reshape(shape);
  const at::Tensor filled = memory_.narrow(0, 0, values_for(shape));
  const at::Tensor on_host =
      memory_.is_cuda() ? at::empty(filled.sizes(), at::dtype(at::kInt).pinned_memory(true))
                        : filled;
  Writer writer(on_host, shape);
  for (const std::size_t row : rows) writer.add(batch[row]);
  inputs_.segments.lengths = writer.pad();
  if (targets_.order.defined()) writer.move_targets_to_front();
  if (memory_.is_cuda()) filled.copy_(on_host, /*non_blocking=*/true);
}

}  // namespace trainyard::models
