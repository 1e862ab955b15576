#include "models/parameters/slots.h"

#include <ATen/ATen.h>

#include <numeric>

namespace trainyard::models {

std::size_t Slots::index_for(std::size_t bucket, std::size_t buckets) {
  if (bucket == 0) return 2;
  return bucket + 1 == buckets ? 3 : bucket % 2;
}

double Slots::bytes_for(std::span<const double> by_bucket) {
  std::array<double, kCount> largest{};
  for (std::size_t bucket = 0; bucket < by_bucket.size(); ++bucket) {
    double& bytes = largest.at(index_for(bucket, by_bucket.size()));
    bytes = std::max(bytes, by_bucket[bucket]);
  }
  return std::reduce(largest.begin(), largest.end());
}

Slots::Slots(std::size_t buckets, at::TensorOptions options) : sizes_(buckets) {
  for (at::Tensor& slot : slots_) slot = at::empty({0}, options);
}

at::Tensor Slots::extend(std::size_t bucket, std::int64_t count) {
  const at::Tensor& slot = slots_.at(index_for(bucket, sizes_.size()));
  const std::int64_t end = sizes_[bucket] += count;
  if (slot.numel() < end) slot.resize_({end}).zero_();  // views follow their storage
  // With a version counter of its own, or autograd would take the next gather for an error.
  return slot.narrow(0, end - count, count).variable_data();
}

at::Tensor Slots::of(std::size_t bucket) const {
  return slots_.at(index_for(bucket, sizes_.size())).narrow(0, 0, sizes_[bucket]);
}

}  // namespace trainyard::models
