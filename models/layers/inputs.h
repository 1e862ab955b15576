#pragma once

#include "models/ops/segments.h"

namespace trainyard::models {

// What a model reads, on its device: the tokens of some sequences, end to end.
struct Inputs {
  at::Tensor tokens;     // int32 [tokens]
  at::Tensor positions;  // int32 [tokens]: each one's place in its sequence, and 0 for padding
  ops::Segments segments;
  at::Tensor dropout_keys = {};  // int32 [tokens]: its sequence's. Without them there is no dropout

  // A sequence for each of the int32 rows [count, length]. With `lengths`, what lies past a row's
  // own is padding.
  static Inputs from_rows(const at::Tensor& rows, const std::vector<std::int64_t>& lengths = {});
};

}  // namespace trainyard::models
