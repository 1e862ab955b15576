#pragma once

#include "models/ops/weight.h"

namespace trainyard::ops {

// The target of a position that does not count.
constexpr std::int32_t kMasked = -1;

// Rows past the vocabulary are zeros that keep the GEMMs on the tensor cores.
constexpr std::int64_t kVocabularyMultiple = 128;

struct Head {
  Weight weight;  // [vocabulary rounded up to kVocabularyMultiple, width]
  std::int64_t vocabulary = 0;
};

struct TokenLosses {
  at::Tensor losses;           // fp32, shaped like the targets; 0 where masked
  at::Tensor hidden_gradient;  // only with a scale
};

// The head's GEMM and the cross-entropy, a chunk of rows at a time, so that all logits never
// exist at once. With `scale`, an fp32 scalar on the device, it also differentiates scale x the
// sum of the losses while each chunk is at hand, and adds the weight's share to its gradient.
// With `weights`, fp32 and shaped like the targets, that sum is a weighted one.
// `chunk_rows` 0 picks a size for the device.
TokenLosses head_cross_entropy(Backend backend, const at::Tensor& hidden, const Head& head,
                               const at::Tensor& targets, const at::Tensor& scale = {},
                               std::int64_t chunk_rows = 0, const at::Tensor& weights = {});

// fp32 [..., vocabulary], without the padding.
at::Tensor head_logits(const at::Tensor& hidden, const Head& head);

// How many logits one chunk holds at most.
std::int64_t logits_per_chunk(Backend backend, at::Device device, std::int64_t vocabulary);

}  // namespace trainyard::ops
