#include "models/ops/feed_forward.h"

#include "tests/models/ops/op_test.h"

namespace trainyard::ops {
namespace {

Tensors gelu_layer_op(Backend backend, const Tensors& in, const Weights& weights) {
  return {
      feed_forward(backend, {in[0]}, {{weights[0], weights[1]}, {weights[2], weights[3]}}, in[1])};
}

// The weights are up and down, then any biases of the two.
Op gated_layer_op(Activation activation) {
  return [=](Backend backend, const Tensors& in, const Weights& weights) -> Tensors {
    return {feed_forward(
        backend, {in[0]},
        {{weights[0], optional(weights, 2)}, {weights[1], optional(weights, 3)}, activation})};
  };
}

// Rows, width and inner width. In bf16 on Hopper, all but the first run in our own GEMMs: within
// a tile, across tiles, deeper than the pipeline, and with more tiles than the GPU has blocks.
constexpr std::array<std::array<std::int64_t, 3>, 6> kLayers{{{33, 45, 70},
                                                              {1, 8, 32},
                                                              {130, 72, 224},
                                                              {257, 840, 416},
                                                              {1031, 384, 1536},
                                                              {9001, 64, 1056}}};

class FusedFeedForward : public OpTest {
 protected:
  static at::Tensor matrix(std::int64_t out, std::int64_t in) {
    return random({out, in}, 1 / std::sqrt(in));
  }
};
TRAINYARD_TEST_ON(gpu_placements(), FusedFeedForward);

TEST_P(FusedFeedForward, WithGelu) {
  for (const auto [rows, width, inner] : kLayers) {
    SCOPED_TRACE(rows);
    expect_matches_reference(
        gelu_layer_op, {random({rows, width}), random({rows, width})},
        {matrix(inner, width), random({inner}), matrix(width, inner), random({width})});
  }
}

TEST_P(FusedFeedForward, WithAGate) {
  for (const auto [rows, width, inner] : kLayers) {
    SCOPED_TRACE(rows);
    for (const Activation activation : {Activation::kSwiGlu, Activation::kGeGlu}) {
      expect_matches_reference(gated_layer_op(activation), {random({rows, width})},
                               {matrix(2 * inner, width), matrix(width, inner)});
    }
    expect_matches_reference(
        gated_layer_op(Activation::kSwiGlu), {random({rows, width})},
        {matrix(2 * inner, width), matrix(width, inner), random({2 * inner}), random({width})});
  }
}

using HugeFeedForward = FusedFeedForward;
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), HugeFeedForward);

TEST_P(HugeFeedForward, LastRowsAreRight) {
  expect_last_item_right(kHugeItems, gelu_layer_op, {random({1, 8, 64}), random({1, 8, 64})},
                         {matrix(1024, 64), random({1024}), matrix(64, 1024), random({64})});
  expect_last_item_right(kHugeItems, gated_layer_op(Activation::kSwiGlu), {random({1, 8, 64})},
                         {matrix(2048, 64), matrix(64, 1024)});
}

}  // namespace
}  // namespace trainyard::ops
