#pragma once

#include <optional>

#include "models/ops/heads.h"
#include "models/ops/segments.h"

namespace trainyard::ops {

constexpr const char* kAttentionSpan = "attention";
constexpr const char* kAttentionGradientSpan = "attention gradient";

struct AttentionResult {
  at::Tensor output;
  at::Tensor log_sum_exp;
};

struct AttentionOptions {
  std::optional<double> scale;  // by default 1 / sqrt(head_width)
  std::int64_t window = 0;      // a query sees so many keys, its own included; 0 for all
  // For recomputation, with Hopper's kernel: the first call leaves its result here, and the second
  // takes it instead of running.
  AttentionResult* memo = nullptr;
};

// Causal attention within each segment, giving [tokens, heads x head_width]. Where our own kernel
// for Hopper does not apply, ATen picks cuDNN or flash attention. The reference differs from that
// only in how it applies a window and ragged segments.
at::Tensor attend(Backend backend, const Heads& heads, const Segments& segments,
                  const AttentionOptions& options = {});

// Where each segment's keys lie among the cached ones. Its queries are the last of its tokens.
struct CachedKeys {
  at::Tensor offsets;  // int32 [segments + 1]
  at::Tensor counts;   // int32 [segments]
  std::int64_t most = 0;
};

// For queries that follow cached keys, if has_flash_attention(). It reads no key that is not seen.
at::Tensor attend_cached(const Heads& heads, const Segments& segments, const CachedKeys& keys,
                         const AttentionOptions& options);

// The same on any device. Each of the heads is [sequences, its tokens, its heads,
// head_width], and the result is as attend()'s.
at::Tensor attend_masked(const Heads& heads, const at::Tensor& mask, std::optional<double> scale);
// Its additive mask, for queries at these positions [sequences, queries] among so many keys.
at::Tensor causal_mask(const at::Tensor& positions, std::int64_t keys, std::int64_t window,
                       at::ScalarType type);

// Whether attend() has a kernel for such queries that reads ragged segments on the device alone.
bool has_flash_attention(Backend backend, const at::Tensor& query);

// The mean over a sequence's queries, with the causal mask counted as leaving half.
double keys_per_query(std::int64_t length, std::int64_t window);

}  // namespace trainyard::ops
