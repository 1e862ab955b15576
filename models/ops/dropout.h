#pragma once

#include "models/ops/weight.h"

namespace trainyard::ops {

struct Dropout {
  double rate = 0;
  at::Tensor keys;       // int32 [tokens]: that of each token's sequence, not negative
  at::Tensor positions;  // int32 [tokens]
};

// dropout(x) + residual, which may be undefined, for x [tokens, width]. What is dropped depends on
// the sequence's key, the site, the position and the column alone: not on the batch, its length or
// the device.
at::Tensor add_dropped(Backend backend, const at::Tensor& x, const at::Tensor& residual,
                       const Dropout& dropout, std::int64_t site);

}  // namespace trainyard::ops
