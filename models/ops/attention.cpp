#include "models/ops/attention.h"

#include <ATen/ATen.h>
#include <ATen/SDPBackend.h>

#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

bool falls_back_to_math(const Heads& heads, bool causal) {
  const std::int64_t choice = at::_fused_sdp_choice(heads.query, heads.key, heads.value, {}, 0.0,
                                                    causal, {}, /*enable_gqa=*/true);
  return choice == static_cast<std::int64_t>(at::SDPBackend::math);
}

}  // namespace

at::Tensor attend(Heads heads) {
  const bool causal = heads.query.size(2) > 1;
  TORCH_CHECK(!causal || heads.query.size(2) == heads.key.size(2),
              "attend: several queries need as many keys");
  std::int64_t group = heads.query.size(1) / heads.key.size(1);
  if (group > 1 && falls_back_to_math(heads, causal)) {
    // The one kernel for fp32 and for cards before Ampere that stores no [length, length]
    // scores does not know groups.
    heads.key = heads.key.repeat_interleave(group, 1);
    heads.value = heads.value.repeat_interleave(group, 1);
    group = 1;
  }
  // Two products, of which the mask leaves half.
  const Span span(kAttentionSpan,
                  Cost{.flops = 2 * static_cast<double>(heads.query.numel() * heads.key.size(2))});
  return at::scaled_dot_product_attention(heads.query, heads.key, heads.value, {}, 0.0, causal, {},
                                          /*enable_gqa=*/group > 1)
      .transpose(1, 2)
      .flatten(2);
}

}  // namespace trainyard::ops
