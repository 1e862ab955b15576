#pragma once

#include <ATen/core/Tensor.h>

#include "data/loader.h"

namespace trainyard {

// Rows of a batch on the device, at an address that never changes, as a graph needs them.
class MicroBatch {
 public:
  MicroBatch(std::int64_t most_rows, std::int64_t length, at::Device device);

  // Only sets the views.
  void reshape(std::int64_t rows, std::int64_t length);
  // What lies past the batch's ends is masked. It does not wait for the device.
  void fill(const data::Batch& batch, std::int64_t first_row, std::int64_t rows,
            std::int64_t length);

  [[nodiscard]] at::Tensor inputs() const { return tokens_[0]; }
  [[nodiscard]] at::Tensor targets() const { return tokens_[1]; }
  [[nodiscard]] const at::Tensor& dropout_keys() const { return keys_; }

 private:
  at::Tensor memory_;  // starts with the next two, so that one copy fills them
  at::Tensor tokens_;  // [2, rows, length]
  at::Tensor keys_;    // [rows]
};

}  // namespace trainyard
