#include "models/ops/feed_forward.h"
#include "models/ops/materialize.h"
#include "tests/models/ops/op_test.h"

namespace trainyard::ops {
namespace {

enum class Way : std::uint8_t { kFolded, kApart, kWithDropout };

class FusedAdapters : public OpTest {
 protected:
  static at::Tensor matrix(std::int64_t out, std::int64_t in) {
    return random({out, in}, 1 / std::sqrt(in));
  }

  // `trained` holds A, and then the B of each of these first rows.
  static Projection adapted(Backend backend, const at::Tensor& frozen,
                            std::span<const Weight> trained,
                            const std::vector<std::int64_t>& first_rows, Way way,
                            std::int64_t tokens) {
    const at::Tensor positions = at::arange(tokens, at::dtype(at::kInt).device(device()));
    Projection projection{
        {frozen.to(backend == Backend::kFused ? type() : at::kDouble), {}},
        {},
        {.a = trained[0],
         .scale = 0.5,
         .dropout = {way == Way::kWithDropout ? 0.25 : 0, positions % 3, positions}}};
    for (std::size_t part = 0; part < first_rows.size(); ++part)
      projection.adapter.parts.push_back(
          {first_rows[part], trained[part + 1], first_rows[part] + 7});
    projection.adapter.folds =
        backend == Backend::kFused && way == Way::kFolded && can_fold(projection);
    return projection;
  }
};
TRAINYARD_TEST_ON(gpu_placements(), FusedAdapters);

// Tokens, width, a layer's rows, and the rank.
constexpr std::array<std::array<std::int64_t, 4>, 4> kAdapted{
    {{33, 45, 21, 3}, {1, 64, 32, 12}, {130, 72, 224, 16}, {1031, 384, 96, 8}}};

TEST_P(FusedAdapters, OnSomeLayersOfAStack) {
  for (const auto [tokens, width, rows, rank] : kAdapted) {
    for (const Way way : {Way::kFolded, Way::kApart, Way::kWithDropout}) {
      SCOPED_TRACE(testing::Message() << tokens << " tokens, way " << static_cast<int>(way));
      const at::Tensor frozen = matrix(3 * rows, width);
      const Op op = [&, tokens = tokens, rows = rows](Backend backend, const Tensors& in,
                                                      const Weights& weights) -> Tensors {
        return {linear(backend, {in[0]},
                       adapted(backend, frozen, weights, {0, 2 * rows}, way, tokens), in[1])};
      };
      expect_matches_reference(op, {random({tokens, width}), random({tokens, 3 * rows})},
                               {matrix(2 * rank, width), matrix(rows, rank), matrix(rows, rank)});
    }
  }
}

TEST_P(FusedAdapters, InAFeedForward) {
  for (const auto [tokens, width, inner, rank] : std::span(kAdapted).last(2)) {
    for (const Way way : {Way::kFolded, Way::kApart}) {
      SCOPED_TRACE(testing::Message() << tokens << " tokens, way " << static_cast<int>(way));
      const at::Tensor up = matrix(2 * inner, width);
      const at::Tensor down = matrix(width, inner);
      const Op op = [&, tokens = tokens, inner = inner](Backend backend, const Tensors& in,
                                                        const Weights& weights) -> Tensors {
        return {
            feed_forward(backend, {in[0]},
                         {adapted(backend, up, weights, {0, inner}, way, tokens),
                          adapted(backend, down, std::span(weights).subspan(3), {0}, way, tokens),
                          Activation::kSwiGlu},
                         in[1])};
      };
      expect_matches_reference(op, {random({tokens, width}), random({tokens, width})},
                               {matrix(2 * rank, width), matrix(inner, rank), matrix(inner, rank),
                                matrix(rank, inner), matrix(width, rank)});
    }
  }
}

}  // namespace
}  // namespace trainyard::ops
