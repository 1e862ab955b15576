#pragma once

#include "data/batch.h"
#include "models/layers/inputs.h"

namespace trainyard::models {

// The sizes of a packed batch's tensors: all that a CUDA graph fixes.
struct BatchShape {
  std::int64_t tokens = 0;
  std::int64_t targets = 0;
  std::int64_t segments = 0;
  std::int64_t longest = 0;
  bool ragged = false;

  // For rows of just this footprint.
  static BatchShape exact(const data::Footprint& rows, std::int64_t context);
  // For any rows within it. Unless they are ragged, each must be one segment of the longest length.
  static BatchShape padded(const data::Footprint& room, bool ragged);
};

// Rows end to end on a device, at an address that never changes, as a graph needs them.
class PackedBatch {
 public:
  PackedBatch(const BatchShape& largest, at::Device device);
  // Of all the rows, with no padding.
  static PackedBatch of(const data::Batch& batch, std::int64_t context, at::Device device);

  // Only sets the views.
  void reshape(const BatchShape& shape);
  // With the batch's rows at these indexes. What they leave of the shape becomes segments without
  // targets. It does not wait for the device.
  void fill(const data::Batch& batch, const std::vector<std::size_t>& rows,
            const BatchShape& shape);

  [[nodiscard]] const Inputs& inputs() const { return inputs_; }
  [[nodiscard]] const Targets& targets() const { return targets_; }

 private:
  at::Tensor memory_;  // starts with all that follows, so that one copy fills it
  Inputs inputs_;
  Targets targets_;
};

}  // namespace trainyard::models
