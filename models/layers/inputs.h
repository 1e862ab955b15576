#pragma once

#include "models/ops/segments.h"

namespace trainyard::models {

// What a model reads, on its device: the tokens of some sequences, end to end.
struct Inputs {
  at::Tensor tokens;     // int32 [tokens]
  at::Tensor positions;  // int32 [tokens]: each one's place in its sequence
  ops::Segments segments;
  at::Tensor dropout_keys = {};  // int32 [tokens]: its sequence's. Without them there is no dropout

  // A sequence for each of the int32 rows [count, length].
  static Inputs from_rows(const at::Tensor& rows);
};

// What it is to predict. The head runs only where there is a target.
struct Targets {
  at::Tensor ids;  // int32 [targets]; one of ops::kMasked does not count
  // Undefined if each input has a target. Else int32 [tokens]: the inputs in an order that starts
  // with those that have one, and where each input stands in that order.
  at::Tensor order = {};
  at::Tensor inverse_order = {};

  // From [tokens, width] to [targets, width], and back with zeros.
  [[nodiscard]] at::Tensor gather(const at::Tensor& hidden) const;
  [[nodiscard]] at::Tensor scatter(const at::Tensor& gradient) const;
};

}  // namespace trainyard::models
