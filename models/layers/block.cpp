#include "models/layers/block.h"

#include "models/ops/activation.h"
#include "models/ops/attention.h"

namespace trainyard::layers {
namespace {

// Without dropout, the product adds the residual itself.
at::Tensor join_residual(const at::Tensor& branch, const Linear& last, const at::Tensor& residual,
                         const Pass& pass, std::int64_t site) {
  if (pass.dropout.rate == 0) return ops::linear(pass.backend, branch, *last, residual);
  return ops::add_dropped(pass.backend, ops::linear(pass.backend, branch, *last), residual,
                          pass.dropout, site);
}

}  // namespace

Block::Block(std::int64_t index, Attention attention, FeedForward feed_forward)
    : index_(index), attention_(attention), feed_forward_(feed_forward) {}

at::Tensor Block::forward(const at::Tensor& x, const Pass& pass) const {
  return add_feed_forward(add_attention(x, pass), pass);
}

at::Tensor Block::add_attention(const at::Tensor& x, const Pass& pass) const {
  const auto [normalized, residual] = ops::norm(pass.backend, x, *attention_.norm);
  ops::Heads heads =
      ops::project_heads(pass.backend, normalized, *attention_.qkv, attention_.counts, pass.rope);
  if (pass.cache != nullptr) heads = pass.cache->extend(index_, heads);
  return join_residual(ops::attend(heads), attention_.out, residual, pass, 2 * index_);
}

at::Tensor Block::add_feed_forward(const at::Tensor& x, const Pass& pass) const {
  const ops::Backend backend = pass.backend;
  const auto [normalized, residual] = ops::norm(backend, x, *feed_forward_.norm);
  const ops::Projection up = *feed_forward_.up;
  // GELU takes the bias, because its backward kernel can sum the bias's gradient in passing.
  const at::Tensor hidden =
      feed_forward_.activation == Activation::kGelu
          ? ops::bias_gelu(backend, ops::linear(backend, normalized, {up.weight, {}}), up.bias)
          : ops::swiglu(backend, ops::linear(backend, normalized, up));
  return join_residual(hidden, feed_forward_.down, residual, pass, (2 * index_) + 1);
}

}  // namespace trainyard::layers
