#pragma once

#include "models/layers/language_model.h"
#include "pipeline/hardware/gpu.h"

namespace trainyard {

// Decoding on a GPU, where launching a pass's kernels one by one takes longer than running them.
// The batch is padded to a power of two, so that one CUDA graph serves while sequences end.
class DecodeGraph {
 public:
  DecodeGraph(const models::LanguageModel& model, models::KvCache& cache)
      : model_(model), cache_(cache) {}

  // As LanguageModel::next_logits, for one token in each of the first slots. They must have room
  // for it, and the other slots must be empty. The next call overwrites the result.
  at::Tensor next_logits(std::span<const models::KvCache::Tokens> rows);

 private:
  const models::LanguageModel& model_;
  models::KvCache& cache_;
  std::int64_t capacity_ = 0;  // the cache's, when the inputs were made
  at::Tensor inputs_;          // int32 [2, padded rows]: the tokens and their positions
  at::Tensor logits_;
  hardware::Work replay_;
};

}  // namespace trainyard
