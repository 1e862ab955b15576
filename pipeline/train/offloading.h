#pragma once

#include <c10/core/Stream.h>

#include <array>
#include <functional>
#include <optional>

#include "models/ops/adamw.h"
#include "models/parameters/layout.h"

namespace trainyard {

// Keeps the optimizer's state in pinned host memory, and passes it through the device in pieces.
// While one piece is updated, the next one arrives and the one before leaves.
class OffloadedState {
 public:
  using Buffer = at::Tensor ops::AdamWTensors::*;
  // Gets the tensors for a range, all on the device.
  using Update = std::function<void(const ops::AdamWTensors&, models::Range)>;

  // The device's memory for so many parameters, of which each has so many bytes on the host.
  static double device_bytes(double parameters, double bytes_each);

  // These buffers of the tensors are on the host. It fills them with zeros.
  OffloadedState(ops::AdamWTensors tensors, std::vector<Buffer> on_host);

  // It brings only those that the update `uses`, and does not wait for the device.
  void for_each_piece(const std::vector<Buffer>& uses, const Update& update) const;

 private:
  static constexpr std::int64_t kPiece = 1 << 23;
  static constexpr std::size_t kUnderWay = 3;

  using Stream = std::optional<c10::Stream>;  // a CPU has none

  [[nodiscard]] models::Range range_of(std::int64_t piece) const;
  [[nodiscard]] ops::AdamWTensors on_device(std::int64_t piece) const;

  ops::AdamWTensors tensors_;
  std::vector<Buffer> on_host_;
  std::vector<std::shared_ptr<void>> pins_;
  at::Tensor staging_;  // [kUnderWay, buffers, values]
  Stream uploads_;
  Stream downloads_;
};

}  // namespace trainyard
