#include "models/layers/kv_cache.h"

#include <ATen/ATen.h>

#include <algorithm>

namespace trainyard::models {
namespace {

// Attention reads whole blocks of keys, since cuDNN makes a new plan for each length.
constexpr std::int64_t kKeysPerBlock = 64;

std::int64_t whole_blocks(std::int64_t keys) {
  return (keys + kKeysPerBlock - 1) / kKeysPerBlock * kKeysPerBlock;
}

}  // namespace

KvCache::KvCache(std::int64_t layers, std::int64_t slots) : of_layer_(layers), lengths_(slots) {}

std::int64_t KvCache::longest() const { return std::ranges::max(lengths_); }

void KvCache::reserve(std::int64_t length) {
  capacity_ = std::max(capacity_, whole_blocks(length));
}

at::Tensor& KvCache::storage(std::int64_t layer, const at::Tensor& like) {
  at::Tensor& stored = of_layer_.at(layer);
  if (stored.defined() && stored.size(2) == capacity_) return stored;
  // Zeros, because a mask does not hide a NaN.
  at::Tensor larger = like.new_zeros({2, slots(), capacity_, like.size(-2), like.size(-1)});
  if (stored.defined()) larger.narrow(2, 0, stored.size(2)).copy_(stored);
  return stored = std::move(larger);
}

void KvCache::copy(std::int64_t slot, const KvCache& source, std::int64_t source_slot,
                   std::int64_t tokens) {
  lengths_.at(slot) = tokens;
  reserve(tokens);
  for (std::int64_t layer = 0; tokens > 0 && layer < std::ssize(of_layer_); ++layer) {
    const at::Tensor from = source.of_layer_[layer].select(1, source_slot).narrow(1, 0, tokens);
    storage(layer, from).select(1, slot).narrow(1, 0, tokens).copy_(from);
  }
}

Inputs KvCache::extend(std::int64_t first_slot, std::span<const Tokens> rows, at::Device device) {
  const std::span lengths = std::span(lengths_).subspan(first_slot, rows.size());
  const std::vector<std::int64_t> starts(lengths.begin(), lengths.end());
  for (std::size_t row = 0; row < rows.size(); ++row) lengths[row] += std::ssize(rows[row]);
  reserve(longest());

  std::vector<std::int32_t> tokens;
  std::vector<std::int32_t> positions;
  std::vector<std::int32_t> offsets{0};
  std::vector<std::int64_t> places;
  std::vector<std::int64_t> counts;
  for (std::int64_t row = 0; row < std::ssize(rows); ++row) {
    tokens.insert(tokens.end(), rows[row].begin(), rows[row].end());
    for (std::int64_t position = starts[row]; position < lengths[row]; ++position) {
      positions.push_back(static_cast<std::int32_t>(position));
      places.push_back(((first_slot + row) * capacity_) + position);
    }
    offsets.push_back(static_cast<std::int32_t>(tokens.size()));
    counts.push_back(std::ssize(rows[row]));
  }
  places_ = at::tensor(places).to(device);
  Inputs inputs{at::tensor(tokens).to(device),
                at::tensor(positions).to(device),
                {at::tensor(offsets).to(device), std::ranges::max(counts), true, counts}};

  groups_.clear();
  if (std::ranges::max(starts) == 0) return inputs;
  keys_ = {(at::arange(std::ssize(rows) + 1, inputs.tokens.options()) + first_slot) * capacity_,
           at::tensor(at::IntArrayRef(lengths.data(), lengths.size())).to(inputs.tokens.options()),
           std::ranges::max(lengths)};
  if (inputs.segments.longest == 1) {
    groups_.push_back({first_slot, 0, inputs.positions.unsqueeze(1), std::ranges::min(starts),
                       std::ranges::max(lengths)});
    return inputs;
  }
  for (std::int64_t row = 0; row < std::ssize(rows); ++row) {
    groups_.push_back({first_slot + row, offsets[row],
                       inputs.positions.narrow(0, offsets[row], counts[row]).unsqueeze(0),
                       starts[row], lengths[row]});
  }
  return inputs;
}

Inputs KvCache::extend_on_device(const at::Tensor& tokens, const at::Tensor& positions) {
  const at::Tensor offsets = at::arange(tokens.numel() + 1, tokens.options());
  keys_ = {offsets * capacity_, positions + 1, capacity_};
  places_ = (keys_.offsets.slice(0, 0, -1) + positions).to(at::kLong);
  groups_ = {{.positions = positions.unsqueeze(1), .end_position = capacity_}};
  return {tokens, positions, {offsets, 1}};
}

at::Tensor KvCache::attend(ops::Backend backend, std::int64_t layer, const ops::Heads& fresh,
                           const ops::Segments& segments, const ops::AttentionOptions& options) {
  const at::Tensor& stored = storage(layer, fresh.key);
  const ops::Heads all{fresh.query, stored[0].flatten(0, 1).index_copy_(0, places_, fresh.key),
                       stored[1].flatten(0, 1).index_copy_(0, places_, fresh.value)};
  if (groups_.empty()) return ops::attend(backend, fresh, segments, options);
  if (ops::has_flash_attention(backend, fresh.query))
    return ops::attend_cached(all, segments, keys_, options);
  std::vector<at::Tensor> results;
  results.reserve(groups_.size());
  for (Group& group : groups_) results.push_back(attend_in(group, stored, fresh.query, options));
  return results.size() == 1 ? results[0] : at::cat(results);
}

at::Tensor KvCache::attend_in(Group& group, const at::Tensor& stored, const at::Tensor& queries,
                              const ops::AttentionOptions& options) {
  const std::int64_t first_seen =
      options.window == 0 ? 0
                          : std::max<std::int64_t>(0, group.first_position + 1 - options.window);
  const std::int64_t first_key = first_seen / kKeysPerBlock * kKeysPerBlock;
  const std::int64_t end_key = whole_blocks(group.end_position);
  at::Tensor& mask = group.masks[options.window];
  if (!mask.defined()) {
    mask = ops::causal_mask(group.positions - first_key, end_key - first_key, options.window,
                            queries.scalar_type());
  }
  const at::Tensor seen =
      stored.narrow(1, group.first_slot, group.positions.size(0)).slice(2, first_key, end_key);
  const at::Tensor own = queries.narrow(0, group.first_token, group.positions.numel());
  return ops::attend_masked({own.unflatten(0, group.positions.sizes()), seen[0], seen[1]}, mask,
                            options.scale);
}

}  // namespace trainyard::models
