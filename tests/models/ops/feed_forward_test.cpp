#include "models/ops/feed_forward.h"

#include "tests/models/ops/op_test.h"

namespace trainyard::ops {
namespace {

Tensors gelu_layer_op(Backend backend, const Tensors& in, const Weights& weights) {
  return {
      feed_forward(backend, {in[0]}, {{weights[0], weights[1]}, {weights[2], weights[3]}}, in[1])};
}

Tensors swiglu_layer_op(Backend backend, const Tensors& in, const Weights& weights) {
  return {
      feed_forward(backend, {in[0]}, {{weights[0], {}}, {weights[1], {}}, Activation::kSwiGlu})};
}

// Rows, width and inner width. In bf16 on Hopper, all but the first run in our own products: within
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

TEST_P(FusedFeedForward, WithSwiGlu) {
  for (const auto [rows, width, inner] : kLayers) {
    SCOPED_TRACE(rows);
    expect_matches_reference(swiglu_layer_op, {random({rows, width})},
                             {matrix(2 * inner, width), matrix(width, inner)});
  }
}

using HugeFeedForward = FusedFeedForward;
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), HugeFeedForward);

TEST_P(HugeFeedForward, LastRowsAreRight) {
  constexpr std::int64_t kItemsOfEight = (std::int64_t{1} << 18) + 3;
  expect_last_item_right(kItemsOfEight, gelu_layer_op, {random({1, 8, 64}), random({1, 8, 64})},
                         {matrix(1024, 64), random({1024}), matrix(64, 1024), random({64})});
  expect_last_item_right(kItemsOfEight, swiglu_layer_op, {random({1, 8, 64})},
                         {matrix(2048, 64), matrix(64, 1024)});
}

}  // namespace
}  // namespace trainyard::ops
