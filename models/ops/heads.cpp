#include "models/ops/heads.h"

#include <numbers>

#include "models/kernels/heads.h"
#include "models/ops/function.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/products.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

// Views of [batch, length, its heads, head_width].
Tensors split_heads(const at::Tensor& qkv, HeadCounts counts) {
  return qkv.unflatten(-1, {counts.heads + (2 * counts.kv_heads), -1})
      .split_with_sizes({counts.heads, counts.kv_heads, counts.kv_heads}, 2);
}

at::Tensor rotate(const at::Tensor& x, const Rope& rope) {
  const std::vector<at::Tensor> halves = x.chunk(2, -1);
  const at::Tensor cos = rope.cos.unsqueeze(1);
  const at::Tensor sin = rope.sin.unsqueeze(1);
  return at::cat({halves[0] * cos - halves[1] * sin, halves[1] * cos + halves[0] * sin}, -1)
      .to(x.scalar_type());
}

Tensors reference(const at::Tensor& x, const Projection& qkv, HeadCounts counts, const Rope& rope) {
  Tensors parts = split_heads(linear(Backend::kReference, x, qkv), counts);
  if (!rope.defined()) return parts;
  return {rotate(parts[0], rope), rotate(parts[1], rope), parts[2]};
}

kernels::HeadLayout layout_of(const at::Tensor& query, const at::Tensor& key) {
  return {.rows = query.size(0) * query.size(1),
          .length = static_cast<int>(query.size(1)),
          .heads = static_cast<int>(query.size(2)),
          .kv_heads = static_cast<int>(key.size(2)),
          .head_width = static_cast<int>(query.size(3))};
}

// One function for both steps, because it rotates the product in place.
struct FusedHeads : torch::autograd::Function<FusedHeads> {
  struct Kept {
    Products products;
    Operand x;
    at::Tensor dbias;
    Rope rope;
  };

  static Tensors forward(Context* context, const at::Tensor& x, const Operand& cast,
                         const Projection& projection, HeadCounts counts, const Rope& rope) {
    const Products products(projection.weight);
    const Operand input = products.input(x, cast);
    const at::Tensor qkv = products.forward(input, projection.bias.value);
    Tensors parts = split_heads(qkv, counts);
    if (rope.defined()) {
      const Span span("rope", {parts[0], parts[0], parts[1], parts[1]});
      kernels::rope_forward(launch_for(x), layout_of(parts[0], parts[1]),
                            {pointer<float>(rope.cos), pointer<float>(rope.sin)}, pointer(qkv));
    }
    stash(context,
          Kept{products.for_backward(), input.for_backward(), projection.bias.gradient, rope});
    return parts;
  }

  static Operand joined(const Kept& kept, const Tensors& gradients) {
    const at::Tensor dq = gradients[0].contiguous();
    const at::Tensor dk = gradients[1].contiguous();
    const at::Tensor dv = gradients[2].contiguous();
    Operand dqkv = kept.products.empty_gradient(dq.flatten(2));
    const Span span("join heads", {dq, dk, dv, dqkv.values, dqkv.transposed});
    kernels::join_heads_backward(launch_for(dq), layout_of(dq, dk),
                                 {pointer<float>(kept.rope.cos), pointer<float>(kept.rope.sin)},
                                 pointer(dq), pointer(dk), pointer(dv), dqkv.output(),
                                 SumInto(kept.dbias).argument());
    return dqkv;
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const Kept kept = unstash<Kept>(context);
    return {kept.products.backward(kept.x, joined(kept, gradients)), {}, {}, {}, {}};
  }
};

}  // namespace

Rope Rope::make(std::int64_t context, std::int64_t head_width, double theta, at::Device device,
                const std::optional<RopeScaling>& scaling) {
  const at::Tensor exponents = at::arange(0, head_width, 2, at::kFloat) / head_width;
  at::Tensor frequencies = at::pow(theta, exponents).reciprocal();
  if (scaling) {
    const at::Tensor turns =
        frequencies * (static_cast<double>(scaling->original_context) / (2 * std::numbers::pi));
    const at::Tensor kept = ((turns - scaling->low) / (scaling->high - scaling->low)).clamp(0, 1);
    frequencies = at::lerp(frequencies / scaling->factor, frequencies, kept);
  }
  const at::Tensor angles = at::outer(at::arange(context, at::kFloat), frequencies);
  return {angles.cos().to(device), angles.sin().to(device)};
}

Rope Rope::window(std::int64_t first, std::int64_t length) const {
  if (!defined()) return {};
  return {cos.narrow(0, first, length), sin.narrow(0, first, length)};
}

Heads project_heads(Backend backend, const Input& input, const Projection& qkv, HeadCounts counts,
                    const Rope& rope) {
  const auto& [x, cast] = input;
  const at::Tensor& weight = qkv.weight.value;
  const std::int64_t all_heads = counts.heads + (2 * counts.kv_heads);
  TORCH_CHECK(x.dim() == 3 && x.size(2) == weight.size(1) && weight.size(0) % all_heads == 0,
              "project_heads: input ", x.sizes(), ", weight ", weight.sizes());
  TORCH_CHECK(!rope.defined() || (rope.cos.size(0) == x.size(1) &&
                                  2 * rope.cos.size(1) * all_heads == weight.size(0)),
              "project_heads: the angles do not fit the heads");
  const Tensors parts = backend == Backend::kFused
                            ? FusedHeads::apply(x.contiguous(), cast, qkv, counts, rope)
                            : reference(x, qkv, counts, rope);
  return {parts[0].transpose(1, 2), parts[1].transpose(1, 2), parts[2].transpose(1, 2)};
}

}  // namespace trainyard::ops
