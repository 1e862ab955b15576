#include "models/ops/dropout.h"

#include "tests/models/ops/op_test.h"

namespace trainyard::ops {
namespace {

at::Tensor dropped_ones(const std::vector<int>& keys, std::int64_t length, std::int64_t site) {
  const at::Tensor ones = at::ones({std::ssize(keys) * length, 96});
  const Dropout dropout{0.25, at::tensor(keys).repeat_interleave(length),
                        at::arange(length, at::kInt).repeat(std::ssize(keys))};
  return add_dropped(Backend::kReference, ones, at::zeros_like(ones), dropout, site)
      .view({-1, length, 96});
}

TEST(Dropout, DropsItsShareAndKeepsTheMean) {
  const at::Tensor all = dropped_ones({0, 1, 2, 3}, 500, 0);
  EXPECT_NEAR(all.eq(0).to(at::kFloat).mean().item<double>(), 0.25, 0.005);
  EXPECT_NEAR(all.mean().item<double>(), 1, 0.005);
  const auto both_dropped = [](const at::Tensor& a, const at::Tensor& b) {
    return (a + b).eq(0).to(at::kFloat).mean().item<double>();
  };
  EXPECT_NEAR(both_dropped(all[0], all[1]), 0.25 * 0.25, 0.005);
  EXPECT_NEAR(both_dropped(all, dropped_ones({0, 1, 2, 3}, 500, 1)), 0.25 * 0.25, 0.005);
  EXPECT_NEAR(both_dropped(all, all.roll(1, 2)), 0.25 * 0.25, 0.005);
}

TEST(Dropout, DependsOnNeitherTheBatchNorItsLength) {
  EXPECT_TRUE(dropped_ones({7}, 5, 3)[0].equal(dropped_ones({2, 7}, 9, 3)[1].narrow(0, 0, 5)));
}

using FusedDropout = OpTest;
TRAINYARD_TEST_ON(gpu_placements(), FusedDropout);

TEST_P(FusedDropout, MatchesTheReference) {
  const Op op = [](Backend backend, const Tensors& in, const Weights&) -> Tensors {
    return {add_dropped(backend, in[0], in[1], {0.1, in[2], in[3]}, 23)};
  };
  const at::Tensor keys =
      at::tensor({0, 5, 2'000'000'011}, at::kInt).repeat_interleave(37).to(device());
  const at::Tensor positions = at::arange(37, keys.options()).repeat(3);
  for (const std::int64_t width : {31, 32, 33, 768, 4099})
    expect_matches_reference(op, {random({111, width}), random({111, width}), keys, positions}, {});
}

}  // namespace
}  // namespace trainyard::ops
