#pragma once

#include <algorithm>

#include "models/kernels/heads.h"
#include "models/kernels/norm.h"

// An RMSNorm of the queries and one of the keys, then RoPE over the whole of each head, in one
// pass.
namespace trainyard::kernels {

struct QkNorm {
  const void* query_weight;
  const void* key_weight;
  bool per_head;  // else one norm spans all of a row's queries, and one its keys
  NormOptions options;
};

// What one norm spans lies in the registers of at most so many threads, two packs in each.
constexpr int kMaxQkNormThreads = 512;

constexpr bool fits_qk_norm(Type type, HeadLayout layout, bool per_head) {
  const int wide_pack = type == Type::kFloat32 ? 4 : 8;
  const int pairs = layout.head_width / 2;
  return (per_head ? 1 : layout.heads) * pairs <=
         kMaxQkNormThreads * (pairs % wide_pack == 0 ? wide_pack : 1);
}

// The rows of scratch that each weight's ColumnSum needs.
constexpr std::int64_t qk_norm_partial_sums(HeadLayout layout) {
  return std::max<std::int64_t>(kMaxPartialSums, layout.heads);
}

// q is [rows, heads, head_width] and k [rows, kv_heads, head_width]. qkv stays, for backward.
void qk_norm_rope_forward(Launch launch, HeadLayout layout, QkNorm norm, Rotation rotation,
                          const void* qkv, void* q, void* k);

struct QkNormGradients {
  const void* dq;
  const void* dk;
  const void* dv;  // only copied to its place in dqkv
  void* dqkv;
  ColumnSum dquery_weight;
  ColumnSum dkey_weight;
};

void qk_norm_rope_backward(Launch launch, HeadLayout layout, QkNorm norm, Rotation rotation,
                           const void* qkv, QkNormGradients gradients);

}  // namespace trainyard::kernels
