#include "models/layers/block.h"

#include "models/ops/activation.h"
#include "models/ops/attention.h"

namespace trainyard::layers {

Block::Block(std::int64_t index, Attention attention, FeedForward feed_forward)
    : index_(index), attention_(attention), feed_forward_(feed_forward) {}

at::Tensor Block::forward(const at::Tensor& x, const Pass& pass) const {
  return add_feed_forward(add_attention(x, pass), pass.backend);
}

at::Tensor Block::add_attention(const at::Tensor& x, const Pass& pass) const {
  const auto [normalized, residual] = ops::norm(pass.backend, x, *attention_.norm);
  ops::Heads heads =
      ops::project_heads(pass.backend, normalized, *attention_.qkv, attention_.counts, pass.rope);
  if (pass.cache != nullptr) heads = pass.cache->extend(index_, heads);
  return ops::linear(pass.backend, ops::attend(heads), *attention_.out, residual);
}

at::Tensor Block::add_feed_forward(const at::Tensor& x, ops::Backend backend) const {
  const auto [normalized, residual] = ops::norm(backend, x, *feed_forward_.norm);
  const ops::Projection up = *feed_forward_.up;
  // GELU takes the bias, because its backward kernel can sum the bias's gradient in passing.
  const at::Tensor hidden =
      feed_forward_.activation == Activation::kGelu
          ? ops::bias_gelu(backend, ops::linear(backend, normalized, {up.weight, {}}), up.bias)
          : ops::swiglu(backend, ops::linear(backend, normalized, up));
  return ops::linear(backend, hidden, *feed_forward_.down, residual);
}

}  // namespace trainyard::layers
