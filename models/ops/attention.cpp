#include "models/ops/attention.h"

#include <ATen/ATen.h>
#include <ATen/SDPBackend.h>

#include <algorithm>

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

at::SDPBackend choice_of_kernel(const BatchedHeads& heads, const std::optional<at::Tensor>& mask,
                                bool causal) {
  return static_cast<at::SDPBackend>(at::_fused_sdp_choice(
      heads.query, heads.key, heads.value, mask, 0.0, causal, {}, /*enable_gqa=*/true));
}

at::Tensor sdpa(BatchedHeads heads, const std::optional<at::Tensor>& mask,
                std::optional<double> scale) {
  const bool causal = !mask && heads.query.size(2) > 1;
  std::int64_t group = heads.query.size(1) / heads.key.size(1);
  if (group > 1 && choice_of_kernel(heads, mask, causal) == at::SDPBackend::math) {
    // The one kernel for fp32 and for cards before Ampere that stores no [length, length]
    // scores does not know groups.
    heads.key = heads.key.repeat_interleave(group, 1);
    heads.value = heads.value.repeat_interleave(group, 1);
    group = 1;
  }
  return at::scaled_dot_product_attention(heads.query, heads.key, heads.value, mask, 0.0, causal,
                                          scale, /*enable_gqa=*/group > 1);
}

// A block of queries at a time, so that neither the mask nor the work grows with the square of the
// length.
at::Tensor window_by_masks(const BatchedHeads& heads, const AttentionOptions& options) {
  constexpr std::int64_t kQueriesAtOnce = 512;
  const std::int64_t length = heads.query.size(2);
  std::vector<at::Tensor> blocks;
  for (std::int64_t first = 0; first < length; first += kQueriesAtOnce) {
    const std::int64_t end = std::min(first + kQueriesAtOnce, length);
    const std::int64_t first_key = std::max<std::int64_t>(0, first - options.window + 1);
    const std::int64_t diagonal = first - first_key;
    const at::Tensor mask =
        at::ones({end - first, end - first_key}, heads.query.options().dtype(at::kBool))
            .tril_(diagonal)
            .triu_(diagonal - options.window + 1);
    blocks.push_back(sdpa(heads.slice(first, end, first_key, end), mask, options.scale));
  }
  return at::cat(blocks, 2);
}

// A card and type that suit cuDNN's attention suit flash attention too.
bool fits_flash_attention(const BatchedHeads& heads) {
  const at::SDPBackend choice = choice_of_kernel(heads, {}, /*causal=*/true);
  return heads.query.size(3) % 8 == 0 &&
         (choice == at::SDPBackend::flash_attention || choice == at::SDPBackend::cudnn_attention);
}

// scaled_dot_product_attention has no argument for a window, but the kernel under it has.
at::Tensor window_by_flash(const Heads& heads, const Segments& segments,
                           const AttentionOptions& options) {
  return std::get<0>(at::_flash_attention_forward(
      heads.query, heads.key, heads.value, segments.offsets, segments.offsets, segments.length,
      segments.length, /*dropout_p=*/0.0, /*is_causal=*/true, /*return_debug_mask=*/false,
      options.scale, /*window_size_left=*/options.window - 1, /*window_size_right=*/0));
}

}  // namespace

double keys_per_query(std::int64_t length, std::int64_t window) {
  const auto seen = static_cast<double>(window == 0 ? length : std::min(window, length));
  return seen - (seen * seen / static_cast<double>(2 * length));
}

at::Tensor attend(Backend backend, const Heads& heads, const Segments& segments,
                  const AttentionOptions& options) {
  const BatchedHeads all = batched(heads, segments.count());
  const std::int64_t queries = all.query.size(2);
  const std::int64_t keys = all.key.size(2);
  TORCH_CHECK(queries == segments.length && (queries == keys || queries == 1), "attend: ", queries,
              " queries and ", keys, " keys in segments of ", segments.length);
  // Two GEMMs.
  const Span span(kAttentionSpan, Cost{.flops = 4 * static_cast<double>(heads.query.numel()) *
                                                keys_per_query(keys, options.window)});
  at::Tensor result;
  if (options.window == 0 || keys <= options.window) {
    result = sdpa(all, {}, options.scale);
  } else if (queries == 1) {
    result = sdpa(all.slice(0, 1, keys - options.window, keys), {}, options.scale);
  } else if (backend == Backend::kFused && fits_flash_attention(all)) {
    return window_by_flash(heads, segments, options).flatten(1);
  } else {
    result = window_by_masks(all, options);
  }
  return result.transpose(1, 2).reshape({heads.query.size(0), -1});
}

}  // namespace trainyard::ops
