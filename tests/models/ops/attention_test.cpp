#include "models/ops/attention.h"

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

}  // namespace
}  // namespace trainyard::ops
