#include "models/ops/heads.h"

#include "models/kernels/qk_norm.h"
#include "models/ops/function.h"
#include "models/ops/gemm.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

kernels::HeadLayout layout_of(const QkvLayer& layer, std::int64_t tokens) {
  const auto [heads, kv_heads] = layer.counts;
  return {.rows = tokens,
          .heads = static_cast<int>(heads),
          .kv_heads = static_cast<int>(kv_heads),
          .head_width =
              static_cast<int>(layer.projection.weight.value.size(0) / (heads + (2 * kv_heads)))};
}

bool has_qk_norm(const QkvLayer& layer) { return layer.query_norm.weight.defined(); }

bool normalizes_each_head(const QkvLayer& layer) {
  return layer.query_norm.weight.value.numel() == layout_of(layer, 0).head_width;
}

// With Backend::kReference this is the reference; else only RoPE is left to LibTorch.
Tensors unfused(Backend backend, const LayerInput& input, const QkvLayer& layer, const Rope& rope) {
  const Heads heads = Heads::split(linear(backend, input, layer.projection), layer.counts);
  const auto finish = [&](const at::Tensor& x, const Normalization& normalization) {
    if (!has_qk_norm(layer)) return rope.rotate(x);
    const at::Tensor groups = x.reshape({-1, normalization.weight.value.numel()});
    return rope.rotate(norm(backend, groups, normalization).view_as(x));
  };
  return {finish(heads.query, layer.query_norm), finish(heads.key, layer.key_norm), heads.value};
}

bool fits_kernels(const at::Tensor& x, const QkvLayer& layer, const Rope& rope) {
  if (!has_qk_norm(layer)) return true;
  const kernels::HeadLayout layout = layout_of(layer, x.size(0));
  return 2 * rope.pairs() == layout.head_width &&
         kernels::fits_qk_norm(launch_for(x).type, layout, normalizes_each_head(layer));
}

// One function for all steps, because RoPE turns the GEMM's result in place, and backward may hand
// the GEMMs FP8.
struct FusedHeads : torch::autograd::Function<FusedHeads> {
  struct Kept {
    QkvLayer layer;
    Rope rope;
    LinearGemms gemms;
    Operand x;
    at::Tensor qkv;  // before the QK norms, if there are any
  };

  static kernels::QkNorm qk_norm_of(const QkvLayer& layer) {
    return {pointer(layer.query_norm.weight.value), pointer(layer.key_norm.weight.value),
            normalizes_each_head(layer), layer.query_norm.options()};
  }

  static Tensors forward(Context* context, const at::Tensor& x, const Operand& cast,
                         const QkvLayer& layer, const Rope& rope) {
    LinearGemms gemms(layer.projection);
    const Operand input = gemms.input(x, cast);
    const at::Tensor qkv = gemms.forward(input, layer.projection.bias.value);
    const kernels::HeadLayout layout = layout_of(layer, x.size(0));
    auto [query, key, value] = Heads::split(qkv, layer.counts);
    if (has_qk_norm(layer)) {
      query = qkv.new_empty(query.sizes());
      key = qkv.new_empty(key.sizes());
      const Span span("qk norm and rope", {query, query, key, key});
      kernels::qk_norm_rope_forward(launch_for(x), layout, qk_norm_of(layer), rope.argument(),
                                    pointer(qkv), pointer(query), pointer(key));
    } else if (rope.defined()) {
      const Span span("rope", {query, query, key, key});
      kernels::rope_forward(launch_for(x), layout, rope.argument(), pointer(qkv));
    }
    stash(context, Kept{layer, rope, gemms.for_backward(), input.for_backward(),
                        has_qk_norm(layer) ? qkv : at::Tensor()});
    return {query, key, value};
  }

  static Operand join(const Kept& kept, const Heads& gradients) {
    const auto& [dq, dk, dv] = gradients;
    const kernels::HeadLayout layout = layout_of(kept.layer, dq.size(0));
    const Projection& projection = kept.layer.projection;
    const at::Tensor in_place = gradients.joined();
    if (!in_place.defined()) {
      Operand dqkv = kept.gemms.empty_gradient(dq.flatten(1));
      const Span span("join heads", {dq, dk, dv, dqkv.values, dqkv.transposed});
      kernels::join_heads_backward(launch_for(dq), layout, kept.rope.argument(),
                                   gradients.argument(), dqkv.output(),
                                   SumInto(projection.bias.gradient).argument());
      return dqkv;
    }
    if (kept.rope.defined()) {
      const Span span("rope gradient", {dq, dq, dk, dk});
      kernels::rope_backward(launch_for(dq), layout, kept.rope.argument(), pointer(in_place));
    }
    return kept.gemms.gradient(in_place, projection.bias.gradient);
  }

  static at::Tensor join_through_norms(const Kept& kept, const at::Tensor& dq, const at::Tensor& dk,
                                       const at::Tensor& dv) {
    const QkvLayer& layer = kept.layer;
    const kernels::HeadLayout layout = layout_of(layer, dq.size(0));
    const std::int64_t lines = kernels::qk_norm_partial_sums(layout);
    at::Tensor dqkv = at::empty_like(kept.qkv);
    const Span span("qk norm and rope gradient", {dq, dq, dk, dk, dv, dqkv});
    kernels::qk_norm_rope_backward(launch_for(dq), layout, qk_norm_of(layer), kept.rope.argument(),
                                   pointer(kept.qkv),
                                   {pointer(dq), pointer(dk), pointer(dv), pointer(dqkv),
                                    SumInto(layer.query_norm.weight, lines).argument(),
                                    SumInto(layer.key_norm.weight, lines).argument()});
    return dqkv;
  }

  static Operand joined(const Kept& kept, const Tensors& gradients) {
    if (!has_qk_norm(kept.layer))
      return join(kept, Heads{gradients[0], gradients[1], gradients[2]}.with_dense_rows());
    return kept.gemms.gradient(
        join_through_norms(kept, gradients[0].contiguous(), gradients[1].contiguous(),
                           gradients[2].contiguous()),
        kept.layer.projection.bias.gradient);
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    Kept kept = unstash<Kept>(context);
    return {kept.gemms.backward(kept.x, joined(kept, gradients)), {}, {}, {}};
  }
};

}  // namespace

Heads Heads::split(const at::Tensor& qkv, HeadCounts counts) {
  const Tensors parts = qkv.unflatten(1, {counts.heads + (2 * counts.kv_heads), -1})
                            .split_with_sizes({counts.heads, counts.kv_heads, counts.kv_heads}, 1);
  return {parts[0], parts[1], parts[2]};
}

at::Tensor Heads::joined() const {
  const std::int64_t width = (query.size(1) + (2 * key.size(1))) * query.size(2);
  std::int64_t offset = query.storage_offset();
  for (const at::Tensor& part : {query, key, value}) {
    if (!part.is_alias_of(query) || part.storage_offset() != offset || part.stride(0) != width)
      return {};
    offset += part.size(1) * part.size(2);
  }
  return query.as_strided({query.size(0), width}, {width, 1});
}

Heads Heads::empty_like() const {
  if (const at::Tensor qkv = joined(); qkv.defined())
    return split(at::empty_like(qkv), {query.size(1), key.size(1)});
  return {query.new_empty(query.sizes()), key.new_empty(key.sizes()), key.new_empty(key.sizes())};
}

Heads Heads::with_dense_rows() const {
  const auto dense = [](const at::Tensor& x) {
    const bool is_dense = x.stride(2) == 1 && (x.size(1) == 1 || x.stride(1) == x.size(2));
    return is_dense && x.stride(0) % x.size(2) == 0 ? x : x.contiguous();
  };
  return {dense(query), dense(key), dense(value)};
}

kernels::StridedHeads Heads::argument() const {
  const auto rows = [](const at::Tensor& x) {
    return kernels::StridedRows{x.data_ptr(), x.stride(0)};
  };
  return {rows(query), rows(key), rows(value)};
}

Heads project_heads(Backend backend, const LayerInput& input, const QkvLayer& layer,
                    const Rope& rope) {
  const auto& [x, cast] = input;
  const at::Tensor& weight = layer.projection.weight.value;
  const std::int64_t all_heads = layer.counts.heads + (2 * layer.counts.kv_heads);
  TORCH_CHECK(x.dim() == 2 && x.size(1) == weight.size(1) && weight.size(0) % all_heads == 0,
              "project_heads: input ", x.sizes(), ", weight ", weight.sizes());
  TORCH_CHECK(!rope.defined() || (rope.table_rows.numel() == x.size(0) &&
                                  2 * rope.pairs() * all_heads <= weight.size(0)),
              "project_heads: the angles do not fit the heads");
  const Tensors parts = backend == Backend::kFused && fits_kernels(x, layer, rope)
                            ? FusedHeads::apply(x.contiguous(), cast, layer, rope)
                            : unfused(backend, input, layer, rope);
  return {parts[0], parts[1], parts[2]};
}

}  // namespace trainyard::ops
