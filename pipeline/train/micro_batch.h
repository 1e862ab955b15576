#pragma once

#include <ATen/core/Tensor.h>

#include "data/loader.h"

namespace trainyard {

// Rows of a batch on the device, at an address that never changes, as a graph needs them.
class MicroBatch {
 public:
  MicroBatch(std::int64_t most_rows, std::int64_t length, at::Device device);

  // Rows past the batch's end are masked. It does not wait for the device.
  void fill(const data::Batch& batch, std::int64_t first_row, std::int64_t rows);

  [[nodiscard]] at::Tensor inputs() const { return filled_[0]; }
  [[nodiscard]] at::Tensor targets() const { return filled_[1]; }

 private:
  at::Tensor memory_;
  at::Tensor filled_;  // [2, rows, length]
};

}  // namespace trainyard
