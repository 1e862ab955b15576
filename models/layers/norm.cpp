#include "models/layers/norm.h"

namespace trainyard::models {

Norm::Norm(const Scope& scope, NormKind kind, std::int64_t width) {
  const double offset = kind == NormKind::kZeroCenteredRms ? 1 : 0;
  weights_.epsilon = scope.spec.norm_epsilon;
  weights_.weight_offset = offset;
  weights_.weight = declare(scope, {{"weight", {width}, ParameterRole::kNorm, {1 - offset, 0}}});
  if (kind == NormKind::kLayer)
    weights_.bias = declare(scope, {{"bias", {width}, ParameterRole::kBias}});
}

}  // namespace trainyard::models
