#include "models/ops/attention.h"

#include <numeric>
#include <set>

#include "tests/models/ops/op_test.h"

namespace trainyard::ops {
namespace {

// From the definition, with all scores. The heads are [sequences, length, their heads, width].
at::Tensor plain_attention(const Tensors& heads, const AttentionOptions& options) {
  const std::int64_t group = heads[0].size(2) / heads[1].size(2);
  const at::Tensor places = at::arange(heads[0].size(1), heads[0].device());
  const at::Tensor distance = places.unsqueeze(1) - places;
  const at::Tensor scores =
      at::einsum("sqhw,skhw->shqk", {heads[0], heads[1].repeat_interleave(group, 2)}) *
      options.scale.value();
  const at::Tensor hidden = distance.lt(0) | distance.ge(options.window);
  return at::einsum("shqk,skhw->sqhw", {scores.masked_fill(hidden, -INFINITY).softmax(-1),
                                        heads[2].repeat_interleave(group, 2)})
      .flatten(0, 1)
      .flatten(1);
}

using SlidingWindow = OpTest;
TRAINYARD_TEST_ON(all_placements(), SlidingWindow);

// Shorter and longer than the window, and longer than the block of queries that one mask covers.
TEST_P(SlidingWindow, MatchesTheDefinition) {
  for (const auto [length, window, width] : std::vector<std::array<std::int64_t, 3>>{
           {9, 9, 64}, {10, 9, 64}, {37, 2, 10}, {700, 130, 24}, {600, 70, 256}, {70, 80, 256}}) {
    const AttentionOptions options{0.7 / std::sqrt(width), window};
    const Segments segments = models::Inputs::from_rows(random_tokens({2, length}, 1)).segments;
    // On a GPU the reference is what train.kernels = "reference" runs.
    for (const Backend tested : std::set{Backend::kReference, GetParam().backend}) {
      const Op op = [&](Backend backend, const Tensors& in, const Weights&) -> Tensors {
        if (backend == Backend::kReference) return {plain_attention(in, options)};
        return {attend(tested, {in[0].flatten(0, 1), in[1].flatten(0, 1), in[2].flatten(0, 1)},
                       segments, options)};
      };
      SCOPED_TRACE(length);
      expect_matches_reference(op,
                               {random({2, length, 2, width}), random({2, length, 1, width}),
                                random({2, length, 1, width})},
                               {});
    }
  }
}

class HopperAttention : public HopperTest {
 protected:
  static Segments segments_of(const std::vector<std::int64_t>& lengths) {
    const at::Tensor ends = at::constant_pad_nd(at::tensor(lengths).cumsum(0), {1, 0});
    return {ends.to(device(), at::kInt), std::ranges::max(lengths), /*ragged=*/true, lengths};
  }

  // The heads are views of the one input, as in a model.
  static Op attention_in(const std::vector<std::int64_t>& lengths, HeadCounts counts,
                         const AttentionOptions& options) {
    return [=](Backend backend, const Tensors& in, const Weights&) -> Tensors {
      if (backend == Backend::kFused)
        return {attend(backend, Heads::split(in[0], counts), segments_of(lengths), options)};
      Tensors results;
      for (const at::Tensor& segment : in[0].split_with_sizes(lengths)) {
        if (segment.numel() == 0) continue;
        const auto [query, key, value] = Heads::split(segment, counts);
        results.push_back(
            plain_attention({query.unsqueeze(0), key.unsqueeze(0), value.unsqueeze(0)}, options));
      }
      return {at::cat(results)};
    };
  }
};
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), HopperAttention);

// Segments that are empty, and that end before, at and after a tile's end. The last case has more
// tiles than the GPU has blocks.
TEST_P(HopperAttention, MatchesTheDefinition) {
  struct Case {
    std::vector<std::int64_t> lengths;
    HeadCounts counts;
    std::int64_t window;
  };
  for (const auto& [lengths, counts, window] :
       {Case{{5}, {1, 1}, 9}, Case{{0, 127, 1, 0, 129, 515, 3}, {6, 2}, 999},
        Case{{700, 90}, {3, 3}, 130}, Case{{300, 600, 250}, {17, 17}, 999}}) {
    for (const std::int64_t width : {64, 128}) {
      SCOPED_TRACE(testing::Message() << lengths.size() << " segments, width " << width);
      expect_matches_reference(attention_in(lengths, counts, {0.7 / std::sqrt(width), window}),
                               {random({std::reduce(lengths.begin(), lengths.end()),
                                        (counts.heads + (2 * counts.kv_heads)) * width})},
                               {});
    }
  }
}

TEST_P(HopperAttention, RepeatsBitForBitAndFromAMemo) {
  const at::Tensor qkv = random({700, 8L * 64});
  const at::Tensor upstream = random({700, 4L * 64});
  AttentionResult memo;
  const auto gradient = [&](AttentionResult* kept) {
    const at::Tensor input = qkv.detach().requires_grad_();
    attention_in({400, 300}, {4, 2}, {.memo = kept})(Backend::kFused, {input}, {})[0].backward(
        upstream);
    return input.grad();
  };
  const at::Tensor expected = gradient(nullptr);
  for (const bool is_first : {true, false}) {
    EXPECT_TRUE(gradient(&memo).equal(expected));
    EXPECT_EQ(memo.output.defined(), is_first);
  }
}

using HugeAttention = HopperAttention;
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), HugeAttention);

TEST_P(HugeAttention, LastSegmentIsRight) {
  const Op op = [](Backend backend, const Tensors& in, const Weights& weights) -> Tensors {
    const std::int64_t items = in[0].size(0);
    const Op flat = attention_in(std::vector<std::int64_t>(items, 128), {64, 1}, {0.1, 999});
    return {flat(backend, {in[0].flatten(0, 1)}, weights)[0].unflatten(0, {items, 128})};
  };
  expect_last_item_right(2051, op, {random({1, 128, 66L * 128})}, {});
}

}  // namespace
}  // namespace trainyard::ops
