#include "models/ops/heads.h"

#include "models/kernels/qk_norm.h"
#include "models/ops/kernel_arguments.h"
#include "tests/models/ops/op_test.h"

namespace trainyard::ops {
namespace {

struct HeadShape {
  std::int64_t heads;
  std::int64_t kv_heads;
  std::int64_t width;

  [[nodiscard]] std::int64_t all_columns() const { return (heads + (2 * kv_heads)) * width; }
};

// For the sequences of int32 `rows`, which start at `first`.
Rope rope_for(const RopeSpec& spec, std::int64_t head_width, const at::Tensor& rows,
              std::int64_t first = 0) {
  const models::Inputs inputs = models::Inputs::from_rows(rows);
  RopeTable table(spec, head_width);
  table.reserve(first + rows.size(1), rows.device());
  return table.at(inputs.positions + first, inputs.segments);
}

// The input is [sequences, length, width]. The weights are the matrix, then the two QK norms if
// there is an offset for them, then any bias.
Op heads_op(HeadShape shape, const std::optional<RopeSpec>& spec,
            std::optional<double> norm_offset = {}) {
  return [=](Backend backend, const Tensors& in, const Weights& weights) {
    const at::Tensor rows = at::zeros(in[0].sizes().slice(0, 2), in[0].options().dtype(at::kInt));
    QkvLayer layer{{weights[0], optional(weights, norm_offset ? 3 : 1)},
                   {shape.heads, shape.kv_heads}};
    if (norm_offset) {
      layer.query_norm = {weights[1], {}, 1e-6, *norm_offset};
      layer.key_norm = {weights[2], {}, 1e-6, *norm_offset};
    }
    const Heads heads = project_heads(backend, {in[0].flatten(0, 1)}, layer,
                                      spec ? rope_for(*spec, shape.width, rows, 5) : Rope{});
    return Tensors{heads.query.unflatten(0, rows.sizes()), heads.key.unflatten(0, rows.sizes()),
                   heads.value.unflatten(0, rows.sizes())};
  };
}

constexpr std::array<HeadShape, 6> kHeadShapes{
    {{1, 1, 2}, {3, 3, 10}, {6, 2, 8}, {4, 1, 24}, {6, 3, 64}, {5, 1, 128}}};

using FusedHeads = OpTest;
TRAINYARD_TEST_ON(gpu_placements(), FusedHeads);

TEST_P(FusedHeads, WithAndWithoutRope) {
  for (const HeadShape shape : kHeadShapes) {
    const std::int64_t out = shape.all_columns();
    const at::Tensor x = random({3, 37, 45});
    const Op turned = heads_op(shape, RopeSpec{100});
    expect_matches_reference(turned, {x}, {random({out, 45}, 0.2)});
    expect_matches_reference(turned, {x}, {random({out, 45}, 0.2), random({out})});
    expect_matches_reference(heads_op(shape, {}), {x}, {random({out, 45}, 0.2), random({out})});
  }
  expect_matches_reference(heads_op({3, 3, 15}, {}), {random({2, 9, 45})},
                           {random({135, 45}, 0.2), random({135})});
}

TEST_P(FusedHeads, WithPartialRotary) {
  for (const HeadShape shape : {HeadShape{3, 1, 8}, {6, 2, 24}, {4, 2, 128}}) {
    const std::int64_t out = shape.all_columns();
    expect_matches_reference(heads_op(shape, RopeSpec{100, 0.75}), {random({3, 37, 45})},
                             {random({out, 45}, 0.2), random({out})});
  }
}

TEST_P(FusedHeads, WithQkNorms) {
  for (const HeadShape shape : {HeadShape{3, 3, 10}, {6, 2, 64}, {4, 1, 256}}) {
    const std::int64_t out = shape.all_columns();
    const at::Tensor x = random({3, 37, 45});
    const Tensors per_head{random({out, 45}, 0.2), random({shape.width}), random({shape.width})};
    expect_matches_reference(heads_op(shape, RopeSpec{100}, 1), {x}, per_head);
    expect_matches_reference(heads_op(shape, RopeSpec{100}, 0), {x},
                             {random({out, 45}, 0.2), random({shape.heads * shape.width}),
                              random({shape.kv_heads * shape.width}), random({out})});
    // These two are left to the unfused path.
    expect_matches_reference(heads_op(shape, {}, 0), {x}, per_head);
    if (shape.width % 4 == 0)
      expect_matches_reference(heads_op(shape, RopeSpec{100, 0.5}, 0), {x}, per_head);
  }
}

// The kernels alone, from [tokens, all columns] to the heads.
struct BareQkNorm : torch::autograd::Function<BareQkNorm> {
  struct Kept {
    kernels::HeadLayout layout;
    Weights weights;
    Rope rope;
    at::Tensor qkv;

    [[nodiscard]] kernels::QkNorm norm() const {
      return {pointer(weights[0].value),
              pointer(weights[1].value),
              weights[0].value.numel() == layout.head_width,
              {1e-6F, 1}};
    }
  };

  static Tensors forward(Context* context, const at::Tensor& qkv, const Kept& kept) {
    const auto [rows, heads, kv_heads, width] = kept.layout;
    const at::Tensor q = qkv.new_empty({rows, heads, width});
    const at::Tensor k = qkv.new_empty({rows, kv_heads, width});
    kernels::qk_norm_rope_forward(launch_for(qkv), kept.layout, kept.norm(), kept.rope.argument(),
                                  pointer(qkv), pointer(q), pointer(k));
    stash(context, kept);
    return {q, k, qkv.slice(1, -kv_heads * std::int64_t{width}).clone()};
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const auto kept = unstash<Kept>(context);
    const std::int64_t lines = kernels::qk_norm_partial_sums(kept.layout);
    const at::Tensor dqkv = at::empty_like(kept.qkv);
    kernels::qk_norm_rope_backward(
        launch_for(dqkv), kept.layout, kept.norm(), kept.rope.argument(), pointer(kept.qkv),
        {pointer(gradients[0].contiguous()), pointer(gradients[1].contiguous()),
         pointer(gradients[2].contiguous()), pointer(dqkv),
         SumInto(kept.weights[0].gradient, lines).argument(),
         SumInto(kept.weights[1].gradient, lines).argument()});
    return {dqkv, {}};
  }
};

// Rows and shapes for groups below a warp, of one, of several, and of the most threads.
TEST_P(FusedHeads, QkNormKernelsAtAnyShape) {
  for (const auto& [rows, shape] :
       std::vector<std::pair<std::int64_t, HeadShape>>{{1, {1, 1, 4}},
                                                       {33, {6, 2, 22}},
                                                       {1031, {16, 8, 128}},
                                                       {130, {4, 1, 256}},
                                                       {67, {5, 5, 96}},
                                                       {7, {32, 8, 128}},
                                                       {3, {600, 2, 4}}}) {
    const kernels::HeadLayout layout{rows, static_cast<int>(shape.heads),
                                     static_cast<int>(shape.kv_heads),
                                     static_cast<int>(shape.width)};
    const Rope rope = rope_for({100}, shape.width, random_tokens({1, rows}, 1));
    const Op op = [&](Backend backend, const Tensors& in, const Weights& weights) -> Tensors {
      if (backend == Backend::kFused)
        return BareQkNorm::apply(in[0], BareQkNorm::Kept{layout, weights, rope, in[0].detach()});
      const std::int64_t kv_width = std::int64_t{layout.kv_heads} * layout.head_width;
      Tensors parts =
          in[0].split_with_sizes({in[0].size(1) - (2 * kv_width), kv_width, kv_width}, 1);
      for (const int part : {0, 1}) {
        const at::Tensor groups = parts[part].reshape({-1, weights[part].value.numel()});
        parts[part] = rope.rotate(norm(backend, groups, {weights[part], {}, 1e-6, 1})
                                      .view({layout.rows, -1, layout.head_width}));
      }
      return parts;
    };
    const at::Tensor qkv = random({rows, shape.all_columns()}, 2);
    SCOPED_TRACE(rows);
    expect_matches_reference(op, {qkv}, {random({shape.width}, 0.3), random({shape.width}, 0.3)});
    if (!kernels::fits_qk_norm(launch_for(qkv).type, layout, /*per_head=*/false)) continue;
    expect_matches_reference(
        op, {qkv},
        {random({shape.heads * shape.width}, 0.3), random({shape.kv_heads * shape.width}, 0.3)});
  }
}

using HugeHeads = OpTest;
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), HugeHeads);

TEST_P(HugeHeads, LastRowsAreRight) {
  const at::Tensor x = random({1, 8, 64});
  expect_last_item_right(kHugeItems, heads_op({8, 4, 64}, RopeSpec{100}), {x},
                         {random({1024, 64}, 0.1), random({1024})});
  expect_last_item_right(kHugeItems, heads_op({8, 4, 64}, RopeSpec{100}, 0), {x},
                         {random({1024, 64}, 0.1), random({64}), random({64})});
}

using RopeAngles = PlacedTest;
TRAINYARD_TEST_ON(all_placements(), RopeAngles);

// In bf16, position 8191 would round to 8192 and turn the first pair a whole radian too far.
TEST_P(RopeAngles, AreExactAtTheLastPosition) {
  constexpr std::int64_t kLast = 8191;
  constexpr std::int64_t kWidth = 16;
  const at::Tensor x = random({kLast + 1, kWidth});
  const Weight identity{at::eye(kWidth, x.options()).repeat({3, 1}), {}};
  const Heads heads = project_heads(GetParam().backend, {x}, {{identity, {}}, {1, 1}},
                                    rope_for({}, kWidth, random_tokens({1, kLast + 1}, 1)));

  const at::Tensor angles =
      kLast * at::pow(10000.0, -at::arange(0, kWidth, 2, at::kDouble) / kWidth);
  const Tensors halves = x[kLast].cpu().to(at::kDouble).chunk(2);
  const at::Tensor turned =
      at::complex(halves[0], halves[1]) * at::polar(at::ones_like(angles), angles);
  // 3e-4 is what an angle of thousands of radians leaves of fp32.
  EXPECT_TRUE(Close(heads.query[kLast][0], at::cat({at::real(turned), at::imag(turned)}),
                    std::max(3e-4, op_tolerance(type()))));
}

}  // namespace
}  // namespace trainyard::ops
