#include "models/parameters/ownership.h"

namespace trainyard::models {

Ownership::Ownership(const ParameterLayout& layout, const Shard& shard)
    : buckets_(layout.buckets()) {
  const Range stacks = layout.shards(shard.count).at(shard.index);
  for (const Range bucket : buckets_) {
    const std::int64_t even = bucket.size / shard.count;
    const Range piece = shard.of_weights ? Range{bucket.offset + (shard.index * even), even}
                                         : bucket.overlap(stacks);
    in_layout_.push_back(piece);
    local_.push_back({local_.empty() ? 0 : local_.back().end(), piece.size});
  }
}

Range Ownership::part_of(const Parameter& parameter, std::int64_t multiple) const {
  const Range piece = in_layout_.at(parameter.bucket);
  const Range part =
      piece.overlap({parameter.offset, (parameter.size() + multiple - 1) / multiple * multiple});
  if (!parameter.trainable || part.size == 0) return {};
  return {local_[parameter.bucket].offset + part.offset - piece.offset, part.size};
}

void Ownership::keep(std::size_t bucket, const at::Tensor& whole, const at::Tensor& own) const {
  const Range piece = in_layout_.at(bucket);
  if (piece.size == 0) return;
  local_[bucket].of(own).copy_(whole.narrow(0, piece.offset - buckets_[bucket].offset, piece.size));
}

}  // namespace trainyard::models
