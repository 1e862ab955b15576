#pragma once

#include "models/ops/weight.h"

namespace trainyard::ops {

struct EmbeddingTables {
  Weight tokens;     // [vocabulary, width]
  Weight positions;  // [context, width], or absent
  double scale = 1;  // of the tokens' rows
};

// From int32 tokens and their positions, each [count] and inside its table, to [count, width].
at::Tensor embedding(Backend backend, const at::Tensor& tokens, const at::Tensor& positions,
                     const EmbeddingTables& tables);

}  // namespace trainyard::ops
