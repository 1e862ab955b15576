#pragma once

#include "models/parameters/layout.h"

namespace trainyard::models {

// Which part of a model's state a rank keeps, and where.
struct Shard {
  int index = 0;
  int count = 1;
  // Weights and gradients are divided too (ZeRO stage 3), and not only the optimizer's state.
  bool of_weights = false;
  bool offloaded = false;  // the optimizer's state is in host memory

  bool operator==(const Shard&) const = default;
};

// The part of the flat buffers that a rank updates. It is a piece of each bucket, and the rank's
// own buffers hold those pieces end to end. With sharded weights they are equal pieces, which may
// cut through a parameter. Otherwise they join up to one of ParameterLayout::shards.
class Ownership {
 public:
  Ownership(const ParameterLayout& layout, const Shard& shard);

  [[nodiscard]] std::int64_t size() const { return local_.back().end(); }
  // Where the bucket's piece lies in the rank's own buffers.
  [[nodiscard]] Range piece(std::size_t bucket) const { return local_.at(bucket); }
  // The same for the owned part of a trainable parameter, with its padding to `multiple`.
  [[nodiscard]] Range part_of(const Parameter& parameter, std::int64_t multiple = 1) const;
  // Copies the owned piece of a whole bucket into one of the rank's own buffers.
  void keep(std::size_t bucket, const at::Tensor& whole, const at::Tensor& own) const;

 private:
  std::vector<Range> buckets_;
  std::vector<Range> in_layout_;  // the pieces
  std::vector<Range> local_;
};

}  // namespace trainyard::models
