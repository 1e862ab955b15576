#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <span>
#include <vector>

namespace trainyard::models {

// With sharded weights, the memory in which a bucket is whole while it is in use. The blocks take
// turns in two slots, so that one is gathered while the other computes. The first and the last
// bucket have a slot each, since the head needs them beyond their turn.
class Slots {
 public:
  static constexpr std::size_t kCount = 4;

  static std::size_t index_for(std::size_t bucket, std::size_t buckets);
  // What all slots take, if the buckets take so much each.
  static double bytes_for(std::span<const double> by_bucket);

  Slots(std::size_t buckets, at::TensorOptions options);

  // Adds so many zeros to a bucket, and returns them. That may move the slot, and clears it.
  at::Tensor extend(std::size_t bucket, std::int64_t count);
  [[nodiscard]] at::Tensor of(std::size_t bucket) const;

 private:
  std::array<at::Tensor, kCount> slots_;
  std::vector<std::int64_t> sizes_;  // by bucket
};

}  // namespace trainyard::models
