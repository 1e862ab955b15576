#include "models/ops/attention.h"

#include <ATen/ATen.h>
#include <ATen/SDPBackend.h>

#include <algorithm>
#include <cmath>

#include "models/ops/hopper_attention.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

// Views of [sequences, heads, length, head_width], as scaled_dot_product_attention takes them.
struct BatchedHeads {
  at::Tensor query;
  at::Tensor key;
  at::Tensor value;

  // The queries from `first` to `end` with the keys from `first_key` to `end_key`.
  [[nodiscard]] BatchedHeads slice(std::int64_t first, std::int64_t end, std::int64_t first_key,
                                   std::int64_t end_key) const {
    return {query.slice(2, first, end), key.slice(2, first_key, end_key),
            value.slice(2, first_key, end_key)};
  }
};

BatchedHeads batched(const Heads& heads, std::int64_t sequences) {
  const auto view = [&](const at::Tensor& x) {
    return x.unflatten(0, {sequences, -1}).transpose(1, 2);
  };
  return {view(heads.query), view(heads.key), view(heads.value)};
}

bool is_causal(const BatchedHeads& heads, const std::optional<at::Tensor>& mask) {
  return !mask && heads.query.size(2) > 1;
}

at::SDPBackend choice_of_kernel(const BatchedHeads& heads, const std::optional<at::Tensor>& mask) {
  return static_cast<at::SDPBackend>(at::_fused_sdp_choice(heads.query, heads.key, heads.value,
                                                           mask, 0.0, is_causal(heads, mask), {},
                                                           /*enable_gqa=*/true));
}

// The one kernel for fp32 and for cards before Ampere that stores no [length, length] scores does
// not know groups, so for it each query head gets its own copy of the keys and values.
// `trial` is the part of the heads that a call with this mask will take.
BatchedHeads with_groups_resolved(const BatchedHeads& heads, const BatchedHeads& trial,
                                  const std::optional<at::Tensor>& mask) {
  const std::int64_t group = heads.query.size(1) / heads.key.size(1);
  if (group == 1 || choice_of_kernel(trial, mask) != at::SDPBackend::math) return heads;
  return {heads.query, heads.key.repeat_interleave(group, 1),
          heads.value.repeat_interleave(group, 1)};
}

// Without a mask it is causal.
at::Tensor sdpa(const BatchedHeads& heads, const std::optional<at::Tensor>& mask,
                std::optional<double> scale) {
  return at::scaled_dot_product_attention(heads.query, heads.key, heads.value, mask, 0.0,
                                          is_causal(heads, mask), scale,
                                          /*enable_gqa=*/heads.query.size(1) > heads.key.size(1));
}

at::Tensor without_window(const BatchedHeads& heads, std::optional<double> scale) {
  return sdpa(with_groups_resolved(heads, heads, {}), {}, scale);
}

// The first `window` queries are only causal. The others go in blocks, which share one mask, so
// that neither the memory nor the work grows with the square of the length.
at::Tensor window_by_masks(BatchedHeads heads, const AttentionOptions& options) {
  const std::int64_t length = heads.query.size(2);
  const std::int64_t window = options.window;
  const std::int64_t at_once = std::min<std::int64_t>(512, length - window);
  const at::Tensor seen =
      at::ones({at_once, window + at_once}, heads.query.options().dtype(at::kBool))
          .tril_(window)
          .triu_(1);
  const at::Tensor mask =
      at::full_like(seen, -INFINITY, heads.query.scalar_type()).masked_fill_(seen, 0);
  const BatchedHeads first_block = heads.slice(window, window + at_once, 0, window + at_once);
  heads = with_groups_resolved(heads, first_block, mask);

  std::vector<at::Tensor> blocks{without_window(heads.slice(0, window, 0, window), options.scale)};
  for (std::int64_t first = window; first < length; first += at_once) {
    const std::int64_t count = std::min(at_once, length - first);
    blocks.push_back(sdpa(heads.slice(first, first + count, first - window, first + count),
                          mask.slice(0, 0, count).slice(1, 0, window + count), options.scale));
  }
  return at::cat(blocks, 2);
}

// Of sequences that all have one length.
at::Tensor by_sdpa(const Heads& heads, std::int64_t sequences, const AttentionOptions& options) {
  const BatchedHeads all = batched(heads, sequences);
  const at::Tensor result = options.window == 0 || all.key.size(2) <= options.window
                                ? without_window(all, options.scale)
                                : window_by_masks(all, options);
  return result.transpose(1, 2).reshape({heads.query.size(0), -1});
}

// Neighbours of one length go together.
at::Tensor by_lengths(const Heads& heads, const Segments& segments,
                      const AttentionOptions& options) {
  std::vector<std::int64_t> tokens;  // of each such run
  std::vector<std::int64_t> lengths;
  for (const std::int64_t length : segments.lengths) {
    if (length == 0) continue;
    if (lengths.empty() || lengths.back() != length) {
      lengths.push_back(length);
      tokens.push_back(0);
    }
    tokens.back() += length;
  }
  const std::vector<at::Tensor> queries = heads.query.split_with_sizes(tokens);
  const std::vector<at::Tensor> keys = heads.key.split_with_sizes(tokens);
  const std::vector<at::Tensor> values = heads.value.split_with_sizes(tokens);
  std::vector<at::Tensor> results(tokens.size());
  for (std::size_t run = 0; run < tokens.size(); ++run)
    results[run] =
        by_sdpa({queries[run], keys[run], values[run]}, tokens[run] / lengths[run], options);
  return at::cat(results);
}

// scaled_dot_product_attention has no arguments for offsets or a window, but the kernel under it
// has. That takes a longest length of 1 to mean that no sequence is empty.
at::Tensor by_flash(const Heads& heads, const Segments& segments, const AttentionOptions& options) {
  const std::int64_t longest = std::max<std::int64_t>(segments.longest, 2);
  return std::get<0>(at::_flash_attention_forward(
                         heads.query, heads.key, heads.value, segments.offsets, segments.offsets,
                         longest, longest, /*dropout_p=*/0.0, /*is_causal=*/true,
                         /*return_debug_mask=*/false, options.scale,
                         /*window_size_left=*/options.window - 1, /*window_size_right=*/0))
      .flatten(1);
}

}  // namespace

double keys_per_query(std::int64_t length, std::int64_t window) {
  const auto seen = static_cast<double>(window == 0 ? length : std::min(window, length));
  return seen - (seen * seen / static_cast<double>(2 * length));
}

// A card and type that suit cuDNN's attention suit flash attention too.
bool has_flash_attention(Backend backend, const at::Tensor& query) {
  if (backend != Backend::kFused || query.size(2) % 8 != 0) return false;
  const at::SDPBackend choice = choice_of_kernel(batched({query, query, query}, 1), {});
  return choice == at::SDPBackend::flash_attention || choice == at::SDPBackend::cudnn_attention;
}

at::Tensor attend(Backend backend, const Heads& heads, const Segments& segments,
                  const AttentionOptions& options) {
  const std::int64_t queries = heads.query.size(0);
  const std::int64_t keys = heads.key.size(0);
  TORCH_CHECK(
      queries == keys && (segments.ragged || queries == segments.count() * segments.longest),
      "attend: ", queries, " queries and ", keys, " keys in segments of ", segments.longest);
  // A kept result takes no work, and so has no place in a profile.
  if (options.memo != nullptr && options.memo->output.defined())
    return hopper_attention(heads, segments, options);
  // Two GEMMs.
  const Span span(kAttentionSpan, Cost{.flops = 4 * static_cast<double>(heads.query.numel()) *
                                                keys_per_query(1 + ((keys - 1) / segments.count()),
                                                               options.window)});
  if (backend == Backend::kFused && fits_hopper_attention(heads.query))
    return hopper_attention(heads, segments, options);
  const bool slides = options.window > 0 && segments.longest > options.window;
  if ((segments.ragged || slides) && has_flash_attention(backend, heads.query))
    return by_flash(heads, segments, options);
  return segments.ragged ? by_lengths(heads, segments, options)
                         : by_sdpa(heads, segments.count(), options);
}

// Only without window arguments does the kernel read a group's keys once for all its query heads.
at::Tensor attend_cached(const Heads& heads, const Segments& segments, const CachedKeys& keys,
                         const AttentionOptions& options) {
  const bool slides = options.window > 0 && keys.most > options.window;
  return std::get<0>(at::_flash_attention_forward(
                         heads.query, heads.key, heads.value, segments.offsets, keys.offsets,
                         segments.longest, keys.most, /*dropout_p=*/0.0, /*is_causal=*/true,
                         /*return_debug_mask=*/false, options.scale,
                         /*window_size_left=*/slides ? options.window - 1 : -1,
                         /*window_size_right=*/slides ? 0 : -1, keys.counts))
      .flatten(1);
}

at::Tensor attend_masked(const Heads& heads, const at::Tensor& mask, std::optional<double> scale) {
  const BatchedHeads all{heads.query.transpose(1, 2), heads.key.transpose(1, 2),
                         heads.value.transpose(1, 2)};
  const std::int64_t tokens = heads.query.size(0) * heads.query.size(1);
  if (heads.query.size(1) > 1) {
    return sdpa(with_groups_resolved(all, all, mask), mask, scale)
        .transpose(1, 2)
        .reshape({tokens, -1});
  }
  // The query heads of a group stand in for a sequence of queries, so their keys are read once.
  const at::Tensor grouped = heads.query.squeeze(1).unflatten(1, {all.key.size(1), -1});
  return sdpa({grouped, all.key, all.value}, mask.expand({-1, -1, grouped.size(2), -1}), scale)
      .reshape({tokens, -1});
}

at::Tensor causal_mask(const at::Tensor& positions, std::int64_t keys, std::int64_t window,
                       at::ScalarType type) {
  const at::Tensor own = positions.unsqueeze(1).unsqueeze(3);
  const at::Tensor others = at::arange(keys, positions.options());
  const at::Tensor hidden = window == 0 ? others.gt(own) : others.gt(own) | others.le(own - window);
  return at::zeros_like(hidden, type).masked_fill_(hidden, -INFINITY);
}

}  // namespace trainyard::ops
