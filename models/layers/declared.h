#pragma once

#include "models/ops/linear.h"
#include "models/ops/norm.h"

// Weights as layers hold them: by address in the parameter table, which fills them later.
namespace trainyard::layers {

inline ops::Weight or_absent(const ops::Weight* weight) {
  return weight == nullptr ? ops::Weight{} : *weight;
}

struct Linear {
  const ops::Weight* weight = nullptr;
  const ops::Weight* bias = nullptr;

  [[nodiscard]] ops::Projection operator*() const { return {*weight, or_absent(bias)}; }
};

// LayerNorm with a bias, RMSNorm without.
struct Norm {
  const ops::Weight* weight = nullptr;
  const ops::Weight* bias = nullptr;
  double epsilon = 0;

  [[nodiscard]] ops::Normalization operator*() const { return {*weight, or_absent(bias), epsilon}; }
};

}  // namespace trainyard::layers
