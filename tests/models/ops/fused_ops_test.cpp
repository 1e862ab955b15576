#include "models/kernels/column_sum.h"
#include "models/ops/activation.h"
#include "models/ops/embedding.h"
#include "models/ops/heads.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/linear.h"
#include "models/ops/norm.h"
#include "tests/models/ops/op_test.h"

namespace trainyard::ops {
namespace {

// Rows and columns around the packs, the warps, the tiles and the largest blocks.
constexpr std::array<std::array<std::int64_t, 2>, 12> kExtents{{{1, 31},
                                                                {7, 32},
                                                                {33, 33},
                                                                {130, 40},
                                                                {5, 511},
                                                                {1031, 384},
                                                                {67, 768},
                                                                {9, 2056},
                                                                {3, 4099},
                                                                {11, 4104},
                                                                {2, 8192},
                                                                {20011, 24}}};

Weight optional(const Weights& weights, std::size_t index) {
  return index < weights.size() ? weights[index] : Weight{};
}

Tensors norm_op(Backend backend, const Tensors& in, const Weights& weights) {
  const Branch branch = norm(backend, in[0], {weights[0], optional(weights, 1), 1e-5});
  return {branch.normalized.tensor, branch.residual};
}

// The model reaches these kernels only between two products.
struct BareActivation : torch::autograd::Function<BareActivation> {
  struct Kept {
    Activation activation;
    at::Tensor x;
    Weight bias;
  };

  static at::Tensor forward(Context* context, const at::Tensor& x, Activation activation,
                            const Weight& bias) {
    const Operand y = Operand::empty(x, x.size(-1) / (activation == Activation::kSwiGlu ? 2 : 1),
                                     {}, Role::kInput);
    activate(activation, x, bias, y);
    stash(context, Kept{activation, x.detach(), bias});
    return y.values;
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const auto [activation, x, bias] = unstash<Kept>(context);
    const Operand dx = Operand::empty(x, x.size(-1), {}, Role::kGradient);
    activation_gradient(activation, x, bias, gradients[0].contiguous(), dx);
    return {dx.values, {}, {}};
  }
};

Tensors activation_op(Backend backend, Activation activation, const at::Tensor& x,
                      const Weight& bias) {
  if (backend == Backend::kReference) return {reference_activation(activation, x, bias)};
  return {BareActivation::apply(x, activation, bias)};
}

Tensors bias_gelu_op(Backend backend, const Tensors& in, const Weights& weights) {
  return activation_op(backend, Activation::kGelu, in[0], weights[0]);
}

Tensors swiglu_op(Backend backend, const Tensors& in, const Weights&) {
  return activation_op(backend, Activation::kSwiGlu, in[0], {});
}

Tensors linear_op(Backend backend, const Tensors& in, const Weights& weights) {
  return {linear(backend, in[0], {weights[0], optional(weights, 1)},
                 in.size() > 1 ? in[1] : at::Tensor())};
}

Op embedding_op(std::int64_t first_position) {
  return [=](Backend backend, const Tensors& in, const Weights& weights) -> Tensors {
    return {embedding(backend, in[0], {weights[0], optional(weights, 1)}, first_position)};
  };
}

Op heads_op(HeadCounts counts, const Rope& rope) {
  return [=](Backend backend, const Tensors& in, const Weights& weights) -> Tensors {
    const Heads heads =
        project_heads(backend, {in[0]}, {weights[0], optional(weights, 1)}, counts, rope);
    return {heads.query, heads.key, heads.value};
  };
}

using FusedOps = OpTest;
TRAINYARD_TEST_ON(gpu_placements(), FusedOps);

TEST_P(FusedOps, LayerNorm) {
  for (const auto [rows, width] : kExtents) {
    expect_matches_reference(norm_op, {random({rows, width}, 2) + 3},
                             {random({width}), random({width})});
  }
}

TEST_P(FusedOps, RmsNorm) {
  for (const auto [rows, width] : kExtents) {
    expect_matches_reference(norm_op, {random({rows, width}, 2) + 1}, {random({width})});
  }
}

TEST_P(FusedOps, NormWhoseResidualIsNotUsed) {
  const Op last_norm = [](Backend backend, const Tensors& in, const Weights& weights) {
    return Tensors{norm_op(backend, in, weights)[0]};
  };
  expect_matches_reference(last_norm, {random({3, 11, 72})}, {random({72}), random({72})});
}

TEST_P(FusedOps, NormTooWideForTheKernel) {
  expect_matches_reference(norm_op, {random({3, 8200})}, {random({8200}), random({8200})});
}

TEST_P(FusedOps, BiasGelu) {
  for (const auto [rows, width] : kExtents) {
    expect_matches_reference(bias_gelu_op, {random({rows, width}, 2)}, {random({width})});
  }
}

TEST_P(FusedOps, SwiGlu) {
  for (const auto [rows, width] : kExtents)
    expect_matches_reference(swiglu_op, {random({rows, 2 * width}, 2)}, {});
}

TEST_P(FusedOps, ActivationsFarFromZero) {
  expect_matches_reference(bias_gelu_op, {random({64, 64}, 300)}, {random({64})});
  expect_matches_reference(swiglu_op, {random({64, 128}, 40)}, {});
}

TEST_P(FusedOps, Linear) {
  for (const auto [rows, in, out] : std::vector<std::array<std::int64_t, 3>>{
           {1, 31, 33}, {33, 32, 31}, {130, 4099, 45}, {257, 45, 4099}, {1031, 384, 768}}) {
    const at::Tensor x = random({rows, in});
    const at::Tensor weight = random({out, in}, 0.1);
    expect_matches_reference(linear_op, {x}, {weight});
    expect_matches_reference(linear_op, {x, random({rows, out})}, {weight});
    expect_matches_reference(linear_op, {x, random({rows, out})}, {weight, random({out})});
  }
}

// Linear's one kernel of ours, for the checkers that cannot follow cuBLASLt's.
TEST_P(FusedOps, ColumnSum) {
  for (const auto [rows, width] :
       std::vector<std::array<std::int64_t, 2>>{{1, 33}, {257, 4099}, {1031, 768}}) {
    const at::Tensor x = random({rows, width});
    const at::Tensor total = at::ones({width}, x.options().dtype(at::kFloat));
    kernels::column_sum(launch_for(x), extent_of(x), pointer(x), SumInto(total).argument());
    EXPECT_TRUE(Close(total, x.cpu().to(at::kDouble).sum(0) + 1, 1e-5));
  }
}

TEST_P(FusedOps, Embedding) {
  for (const std::int64_t width : {31, 32, 33, 768, 4099}) {
    const at::Tensor tokens = random_tokens({5, 37}, 23);  // many repeats
    expect_matches_reference(embedding_op(0), {tokens}, {random({23, width})});
    expect_matches_reference(embedding_op(3), {tokens}, {random({23, width}), random({41, width})});
  }
}

TEST_P(FusedOps, Heads) {
  for (const auto [heads, kv_heads, head_width] : std::vector<std::array<std::int64_t, 3>>{
           {1, 1, 2}, {3, 3, 10}, {6, 2, 8}, {4, 1, 24}, {6, 3, 64}, {5, 1, 128}}) {
    const std::int64_t out = (heads + (2 * kv_heads)) * head_width;
    const at::Tensor x = random({3, 37, 45});
    const Rope rope = Rope::make(50, head_width, 100, device()).window(5, 37);
    expect_matches_reference(heads_op({heads, kv_heads}, rope), {x}, {random({out, 45}, 0.2)});
    expect_matches_reference(heads_op({heads, kv_heads}, rope), {x},
                             {random({out, 45}, 0.2), random({out})});
    expect_matches_reference(heads_op({heads, kv_heads}, {}), {x},
                             {random({out, 45}, 0.2), random({out})});
  }
  expect_matches_reference(heads_op({3, 3}, {}), {random({2, 9, 45})},
                           {random({135, 45}, 0.2), random({135})});
}

// An item is 8 x 1024 values.
using HugeTensors = OpTest;
constexpr std::int64_t kItems = (std::int64_t{1} << 18) + 3;
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), HugeTensors);

TEST_P(HugeTensors, Norm) {
  expect_last_item_right(kItems, norm_op, {random({1, 8, 1024})}, {random({1024}), random({1024})});
}

TEST_P(HugeTensors, BiasGelu) {
  expect_last_item_right(kItems, bias_gelu_op, {random({1, 8, 1024})}, {random({1024})});
}

TEST_P(HugeTensors, SwiGlu) {
  expect_last_item_right(kItems, swiglu_op, {random({1, 8, 2048})}, {});
}

TEST_P(HugeTensors, Linear) {
  expect_last_item_right(kItems, linear_op, {random({1, 8, 64}), random({1, 8, 1024})},
                         {random({1024, 64}, 0.1), random({1024})});
}

TEST_P(HugeTensors, Embedding) {
  expect_last_item_right(kItems, embedding_op(0), {random_tokens({1, 8}, 23)},
                         {random({23, 1024}), random({8, 1024})});
}

TEST_P(HugeTensors, Heads) {
  expect_last_item_right(kItems, heads_op({8, 4}, Rope::make(8, 64, 100, device())),
                         {random({1, 8, 64})}, {random({1024, 64}, 0.1), random({1024})});
}

using RopeAngles = PlacedTest;
TRAINYARD_TEST_ON(all_placements(), RopeAngles);

// In bf16, position 8191 would round to 8192 and turn the first pair a whole radian too far.
TEST_P(RopeAngles, AreExactAtTheLastPosition) {
  constexpr std::int64_t kLast = 8191;
  constexpr std::int64_t kWidth = 16;
  const at::Tensor x = random({1, kLast + 1, kWidth});
  const Weight identity{at::eye(kWidth, x.options()).repeat({3, 1}), {}};
  const Heads heads = project_heads(GetParam().backend, {x}, {identity, {}}, {1, 1},
                                    Rope::make(kLast + 1, kWidth, 10000, device()));

  const at::Tensor angles =
      kLast * at::pow(10000.0, -at::arange(0, kWidth, 2, at::kDouble) / kWidth);
  const Tensors halves = x[0][kLast].cpu().to(at::kDouble).chunk(2);
  const at::Tensor turned =
      at::complex(halves[0], halves[1]) * at::polar(at::ones_like(angles), angles);
  // 3e-4 is what an angle of thousands of radians leaves of fp32.
  EXPECT_TRUE(Close(heads.query[0][0][kLast], at::cat({at::real(turned), at::imag(turned)}),
                    std::max(3e-4, op_tolerance(type()))));
}

}  // namespace
}  // namespace trainyard::ops
