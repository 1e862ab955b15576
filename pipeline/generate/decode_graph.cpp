#include "pipeline/generate/decode_graph.h"

#include <ATen/ATen.h>

#include <bit>

namespace trainyard {

at::Tensor DecodeGraph::next_logits(std::span<const models::KvCache::Tokens> rows) {
  const auto padded =
      std::min(static_cast<std::int64_t>(std::bit_ceil(rows.size())), cache_.slots());
  // An empty slot reads token 0 at position 0, and stays empty.
  std::vector<std::int32_t> numbers(2 * padded);
  for (std::int64_t slot = 0; slot < std::ssize(rows); ++slot) {
    numbers[slot] = rows[slot].front();
    numbers[padded + slot] = static_cast<std::int32_t>(cache_.length(slot));
    cache_.set_length(slot, cache_.length(slot) + 1);
  }
  const at::Tensor on_host = at::tensor(numbers).view({2, padded});
  const hardware::Work pass = [this] {
    logits_ = model_.next_logits(cache_, cache_.extend_on_device(inputs_[0], inputs_[1]));
  };
  if (capacity_ == cache_.capacity() && inputs_.size(1) == padded) {
    if (!replay_) replay_ = hardware::capture_graphs({pass}).front();
    inputs_.copy_(on_host);
    replay_();
  } else {
    // The first pass of a shape may move the keys and load kernels, which a graph cannot hold.
    replay_ = nullptr;
    capacity_ = cache_.capacity();
    inputs_ = on_host.to(model_.placement().device);
    pass();
  }
  return logits_.narrow(0, 0, std::ssize(rows));
}

}  // namespace trainyard
