#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <memory>
#include <vector>

namespace trainyard::ops {

// How a flat run of tokens divides into sequences, which do not attend to each other.
struct Segments {
  at::Tensor offsets;        // int32 [count + 1], on the device: flash attention's cu_seqlens
  std::int64_t longest = 0;  // none is longer
  bool ragged = false;       // else all have that length
  // If ragged, on the host too; some may be 0. What reads these cannot be part of a CUDA graph.
  std::vector<std::int64_t> lengths;

  // What Hopper's attention derives from the offsets, by the window. The layers of one pass may
  // share it.
  using Schedules = std::map<std::int64_t, at::Tensor>;
  std::shared_ptr<Schedules> schedules = nullptr;

  [[nodiscard]] std::int64_t count() const { return offsets.numel() - 1; }
};

}  // namespace trainyard::ops
