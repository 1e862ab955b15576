#pragma once

#include "models/layers/layer.h"
#include "models/ops/norm.h"

namespace trainyard::models {

class Norm : public Layer {
 public:
  Norm(const Scope& scope, NormKind kind, std::int64_t width);

  [[nodiscard]] const ops::Normalization& weights() const { return weights_; }

 private:
  ops::Normalization weights_;
};

}  // namespace trainyard::models
