#include "models/layers/block.h"

#include "models/ops/attention.h"

namespace trainyard::layers {
namespace {

ops::Projection projection(const Linear& linear, const Pass& pass) {
  const ops::Projection declared = *linear;
  return {pass.trains ? declared.weight : declared.weight.without_fp8(), declared.bias};
}

// `finish` gives the branch plus its argument. Without dropout, its product adds the residual
// itself.
at::Tensor join_residual(const auto& finish, const at::Tensor& residual, const Pass& pass,
                         std::int64_t site) {
  if (pass.dropout.rate == 0) return finish(residual);
  return ops::add_dropped(pass.backend, finish({}), residual, pass.dropout, site);
}

}  // namespace

Block::Block(std::int64_t index, Attention attention, FeedForward feed_forward)
    : index_(index), attention_(attention), feed_forward_(feed_forward) {}

at::Tensor Block::forward(const at::Tensor& x, const Pass& pass) const {
  return add_feed_forward(add_attention(x, pass), pass);
}

at::Tensor Block::add_attention(const at::Tensor& x, const Pass& pass) const {
  const ops::Projection qkv = projection(attention_.qkv, pass);
  const ops::Branch branch = ops::norm(pass.backend, x, *attention_.norm, qkv.weight);
  ops::Heads heads =
      ops::project_heads(pass.backend, branch.normalized, qkv, attention_.counts, pass.rope);
  if (pass.cache != nullptr) heads = pass.cache->extend(index_, heads);
  const auto finish = [&](const at::Tensor& addend) {
    return ops::linear(pass.backend, ops::attend(heads), projection(attention_.out, pass), addend);
  };
  return join_residual(finish, branch.residual, pass, 2 * index_);
}

at::Tensor Block::add_feed_forward(const at::Tensor& x, const Pass& pass) const {
  const ops::FeedForward layer{projection(feed_forward_.up, pass),
                               projection(feed_forward_.down, pass), feed_forward_.activation};
  const ops::Branch branch = ops::norm(pass.backend, x, *feed_forward_.norm, layer.up.weight);
  const auto finish = [&](const at::Tensor& addend) {
    return ops::feed_forward(pass.backend, branch.normalized, layer, addend);
  };
  return join_residual(finish, branch.residual, pass, (2 * index_) + 1);
}

}  // namespace trainyard::layers
