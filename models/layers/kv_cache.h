#pragma once

#include <map>
#include <span>
#include <vector>

#include "models/layers/inputs.h"
#include "models/ops/attention.h"

namespace trainyard::models {

// The keys and values of some sequences' tokens so far, for generation. Each sequence has a slot,
// and all slots grow with the longest.
class KvCache {
 public:
  using Tokens = std::span<const std::int32_t>;

  KvCache(std::int64_t layers, std::int64_t slots);

  [[nodiscard]] std::int64_t length(std::int64_t slot) const { return lengths_.at(slot); }
  [[nodiscard]] std::int64_t longest() const;
  [[nodiscard]] std::int64_t slots() const { return std::ssize(lengths_); }
  [[nodiscard]] std::int64_t capacity() const { return capacity_; }
  // Makes room for so many tokens in each slot. Growing moves the keys at the next pass.
  void reserve(std::int64_t length);
  void set_length(std::int64_t slot, std::int64_t tokens) { lengths_.at(slot) = tokens; }
  // Gives a slot the first tokens of another one, which may be of this cache.
  void copy(std::int64_t slot, const KvCache& source, std::int64_t source_slot,
            std::int64_t tokens);

  // Starts a pass in which each row continues a slot, from `first_slot` on.
  Inputs extend(std::int64_t first_slot, std::span<const Tokens> rows, at::Device device);
  // The same for one token in each of the first slots, at int32 positions within the capacity. It
  // reads nothing on the host, so a CUDA graph can hold the pass. The caller sets the lengths.
  Inputs extend_on_device(const at::Tensor& tokens, const at::Tensor& positions);
  // In such a pass, stores a layer's new keys and values, and attends to all that it has.
  at::Tensor attend(ops::Backend backend, std::int64_t layer, const ops::Heads& fresh,
                    const ops::Segments& segments, const ops::AttentionOptions& options);

 private:
  // Neighbouring slots with equally many new tokens, which attend in one call.
  struct Group {
    std::int64_t first_slot = 0;
    std::int64_t first_token = 0;
    at::Tensor positions;  // [slots, new tokens]
    std::int64_t first_position = 0;
    std::int64_t end_position = 0;
    std::map<std::int64_t, at::Tensor> masks;  // by window, shared by the layers
  };

  // The layer's tensor at the present capacity. `like` ends in [kv_heads, head_width].
  at::Tensor& storage(std::int64_t layer, const at::Tensor& like);
  static at::Tensor attend_in(Group& group, const at::Tensor& stored, const at::Tensor& queries,
                              const ops::AttentionOptions& options);

  std::vector<at::Tensor> of_layer_;  // [2, slots, capacity, kv_heads, head_width]
  std::vector<std::int64_t> lengths_;
  std::int64_t capacity_ = 0;
  // Of the pass under way.
  at::Tensor places_;          // int64 [tokens]: slot x capacity + position
  std::vector<Group> groups_;  // none if all its slots were empty
  ops::CachedKeys keys_;       // what flash attention takes in place of the groups
};

}  // namespace trainyard::models
