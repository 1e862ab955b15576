#pragma once

#include "models/ops/weight.h"

namespace trainyard::ops {

struct EmbeddingTables {
  Weight tokens;     // [vocabulary, width]
  Weight positions;  // [context, width], or absent
};

// From int32 tokens [batch, length], each inside the vocabulary, to [batch, length, width].
at::Tensor embedding(Backend backend, const at::Tensor& tokens, const EmbeddingTables& tables,
                     std::int64_t first_position = 0);

}  // namespace trainyard::ops
