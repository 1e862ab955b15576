#pragma once

#include <torch/nn/module.h>

#include "models/layers/declared.h"
#include "models/layers/kv_cache.h"
#include "models/ops/dropout.h"
#include "models/ops/feed_forward.h"

namespace trainyard::layers {

// What all blocks share in one forward pass.
struct Pass {
  ops::Backend backend = ops::Backend::kReference;
  ops::Rope rope;            // at this pass's positions
  KvCache* cache = nullptr;  // only in generation
  ops::Dropout dropout;      // of both branches, only in training
  bool trains = false;       // FP8 is for training alone
};

struct Attention {
  Norm norm;
  Linear qkv;
  Linear out;
  ops::HeadCounts counts;
};

using ops::Activation;

struct FeedForward {
  Norm norm;
  Linear up;  // with SwiGLU, gate and up stacked
  Linear down;
  Activation activation = Activation::kGelu;
};

// A pre-norm transformer block: a pure function of its input and weights.
class Block : public torch::nn::Module {
 public:
  Block(std::int64_t index, Attention attention, FeedForward feed_forward);

  [[nodiscard]] at::Tensor forward(const at::Tensor& x, const Pass& pass) const;

 private:
  [[nodiscard]] at::Tensor add_attention(const at::Tensor& x, const Pass& pass) const;
  [[nodiscard]] at::Tensor add_feed_forward(const at::Tensor& x, const Pass& pass) const;

  std::int64_t index_;
  Attention attention_;
  FeedForward feed_forward_;
};

}  // namespace trainyard::layers
