#include "models/kernels/column_sum.h"
#include "models/ops/activation.h"
#include "models/ops/embedding.h"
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

Tensors norm_op(Backend backend, const Tensors& in, const Weights& weights) {
  const Branch branch = pre_norm(backend, in[0], {weights[0], optional(weights, 1), 1e-5});
  return {branch.normalized.tensor, branch.residual};
}

// As Gemma has it at a branch's end.
Tensors post_norm_op(Backend backend, const Tensors& in, const Weights& weights) {
  return {norm(backend, in[0], {weights[0], {}, 1e-6, /*weight_offset=*/1}, in[1])};
}

// The model reaches these kernels only between two GEMMs.
struct BareActivation : torch::autograd::Function<BareActivation> {
  struct Kept {
    Activation activation;
    at::Tensor x;
    Weight bias;
  };

  static at::Tensor forward(Context* context, const at::Tensor& x, Activation activation,
                            const Weight& bias) {
    const Operand y =
        Operand::empty(x, x.size(-1) / (is_gated(activation) ? 2 : 1), {}, Role::kInput);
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

Tensors geglu_op(Backend backend, const Tensors& in, const Weights&) {
  return activation_op(backend, Activation::kGeGlu, in[0], {});
}

Tensors linear_op(Backend backend, const Tensors& in, const Weights& weights) {
  return {linear(backend, {in[0]}, {weights[0], optional(weights, 1)},
                 in.size() > 1 ? in[1] : at::Tensor())};
}

// The tokens are [sequences, length], and each sequence starts at `first_position`.
Op embedding_op(std::int64_t first_position, double scale = 1) {
  return [=](Backend backend, const Tensors& in, const Weights& weights) -> Tensors {
    const at::Tensor positions = models::Inputs::from_rows(in[0]).positions + first_position;
    return {
        embedding(backend, in[0].flatten(), positions, {weights[0], optional(weights, 1), scale})
            .unflatten(0, in[0].sizes())};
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

TEST_P(FusedOps, ZeroCenteredNormBeforeAResidual) {
  for (const auto [rows, width] : kExtents) {
    expect_matches_reference(post_norm_op, {random({rows, width}, 2) + 1, random({rows, width})},
                             {random({width}, 0.3)});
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

TEST_P(FusedOps, GeGlu) {
  for (const auto [rows, width] : kExtents)
    expect_matches_reference(geglu_op, {random({rows, 2 * width}, 2)}, {});
}

TEST_P(FusedOps, ActivationsFarFromZero) {
  expect_matches_reference(bias_gelu_op, {random({64, 64}, 300)}, {random({64})});
  expect_matches_reference(swiglu_op, {random({64, 128}, 40)}, {});
  expect_matches_reference(geglu_op, {random({64, 128}, 40)}, {});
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
    expect_matches_reference(embedding_op(0, 2.7), {tokens}, {random({23, width})});
    expect_matches_reference(embedding_op(3), {tokens}, {random({23, width}), random({41, width})});
  }
}

using HugeTensors = OpTest;
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), HugeTensors);

TEST_P(HugeTensors, Norm) {
  expect_last_item_right(kHugeItems, norm_op, {random({1, 8, 1024})},
                         {random({1024}), random({1024})});
}

TEST_P(HugeTensors, PostNorm) {
  expect_last_item_right(kHugeItems, post_norm_op, {random({1, 8, 1024}), random({1, 8, 1024})},
                         {random({1024}, 0.3)});
}

TEST_P(HugeTensors, BiasGelu) {
  expect_last_item_right(kHugeItems, bias_gelu_op, {random({1, 8, 1024})}, {random({1024})});
}

TEST_P(HugeTensors, SwiGlu) {
  expect_last_item_right(kHugeItems, swiglu_op, {random({1, 8, 2048})}, {});
}

TEST_P(HugeTensors, Linear) {
  expect_last_item_right(kHugeItems, linear_op, {random({1, 8, 64}), random({1, 8, 1024})},
                         {random({1024, 64}, 0.1), random({1024})});
}

TEST_P(HugeTensors, Embedding) {
  expect_last_item_right(kHugeItems, embedding_op(0), {random_tokens({1, 8}, 23)},
                         {random({23, 1024}), random({8, 1024})});
}

}  // namespace
}  // namespace trainyard::ops
