#pragma once

#include "data/loader.h"
#include "models/layers/inputs.h"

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

  [[nodiscard]] const models::Inputs& inputs() const { return inputs_; }
  [[nodiscard]] const at::Tensor& targets() const { return targets_; }

 private:
  at::Tensor memory_;  // starts with all that follows, so that one copy fills it
  models::Inputs inputs_;
  at::Tensor targets_;
};

}  // namespace trainyard
