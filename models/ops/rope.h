#pragma once

#include "models/kernels/heads.h"
#include "models/ops/rope_spec.h"
#include "models/ops/segments.h"

namespace trainyard::ops {

// Half-split RoPE for some tokens. The angles stay in fp32 whatever the working precision.
struct Rope {
  at::Tensor cos;  // [table rows, rotary width / 2]; undefined: no rotation
  at::Tensor sin;
  at::Tensor table_rows;  // int32 [tokens]

  [[nodiscard]] bool defined() const { return cos.defined(); }
  [[nodiscard]] std::int64_t pairs() const { return defined() ? cos.size(1) : 0; }
  // Of x [tokens, heads, head_width], in plain LibTorch.
  [[nodiscard]] at::Tensor rotate(const at::Tensor& x) const;
  [[nodiscard]] kernels::Rotation argument() const;
};

// fp32 [width / 2], in radians a position. `is_long` chooses LongRoPE's factors.
at::Tensor frequencies_of(const RopeSpec& spec, std::int64_t width, bool is_long);

// The angles of one RopeSpec. They are computed as needed, since a config may claim any context.
class RopeTable {
 public:
  RopeTable(RopeSpec spec, std::int64_t head_width);

  // Makes room for the positions below this. Growing moves the tables, which a CUDA graph forbids.
  void reserve(std::int64_t positions, at::Device device);
  // For int32 positions [tokens] within the room. LongRoPE takes a sequence's length from its
  // last position, so that a sequence gets the same angles in any batch.
  [[nodiscard]] Rope at(const at::Tensor& positions, const Segments& segments) const;

  [[nodiscard]] const RopeSpec& spec() const { return spec_; }

 private:
  [[nodiscard]] bool has_long_rows() const;

  RopeSpec spec_;
  std::int64_t rotary_width_;
  std::int64_t positions_ = 0;
  // LongRoPE's rows for long sequences follow those for the original context.
  at::Tensor cos_;
  at::Tensor sin_;
};

}  // namespace trainyard::ops
