#include "models/ops/adamw.h"

#include "tests/support/tensors.h"

namespace trainyard::ops {
namespace {

using kernels::kParameterTile;

class AdamW : public PlacedTest {
 protected:
  static AdamWTensors make_tensors(std::int64_t tiles, float loss_scale = 1) {
    at::manual_seed(3);
    const at::Tensor master =
        at::randn({tiles * kParameterTile}, at::dtype(at::kFloat).device(device()));
    return {.master = master,
            .gradient = at::zeros_like(master),
            .first_moment = at::zeros_like(master),
            .second_moment = at::zeros_like(master),
            .working = master.to(type()),
            .tile_rules = (at::arange(tiles, device()) % 3 != 1).to(at::kByte),
            .tile_lr_scales = (at::arange(tiles, device()) % 2 + 1).to(at::kFloat).reciprocal(),
            .inputs = to_tensor(StepInputs{.learning_rate = 0.1F, .targets = 4}).to(device()),
            .state = to_tensor(StepState{.loss_sum = 10, .loss_scale = loss_scale}).to(device())};
  }
  static StepState step(const AdamWTensors& tensors, const AdamWOptions& options) {
    adamw_step(GetParam().backend, tensors, options,
               square_sums(GetParam().backend, tensors.gradient));
    return from_tensor<StepState>(tensors.state);
  }
};
TRAINYARD_TEST_ON(all_placements(), AdamW);

TEST_P(AdamW, FollowsTheFormula) {
  for (const auto& [tiles, clip_norm] :
       std::vector<std::pair<std::int64_t, double>>{{1, 0}, {33, 1}, {4099, 1e9}}) {
    const AdamWOptions options{
        .beta1 = 0.8, .beta2 = 0.99, .epsilon = 1e-3, .weight_decay = 0.3, .clip_norm = clip_norm};
    const AdamWTensors tensors = make_tensors(tiles, /*loss_scale=*/8);
    const at::Tensor decay =
        tensors.tile_rules.repeat_interleave(kParameterTile).to(at::kDouble) * 0.3;
    const at::Tensor scale = tensors.tile_lr_scales.repeat_interleave(kParameterTile);
    at::Tensor weight = tensors.master.to(at::kDouble);
    at::Tensor first = at::zeros_like(weight);
    at::Tensor second = at::zeros_like(weight);
    for (int t = 1; t <= 4; ++t) {
      at::Tensor gradient = tensors.gradient.normal_().to(at::kDouble) / 8;
      const auto norm = gradient.norm().item<double>();
      if (clip_norm > 0) gradient *= std::min(1.0, clip_norm / (norm + 1e-6));
      first = 0.8 * first + 0.2 * gradient;
      second = 0.99 * second + 0.01 * gradient.square();
      weight = weight * (1 - 0.1 * decay) - 0.1 * scale * (first / (1 - std::pow(0.8, t))) /
                                                ((second / (1 - std::pow(0.99, t))).sqrt() + 1e-3);

      const StepState state = step(tensors, options);
      EXPECT_NEAR(state.gradient_norm, norm, 1e-6 * norm);
      EXPECT_EQ(state.loss, t == 1 ? 2.5F : 0.0F);
      EXPECT_EQ(state.updates, t);
    }
    EXPECT_TRUE(Close(tensors.master, weight, 1e-6));
    EXPECT_TRUE(Close(tensors.first_moment, first, 1e-6));
    EXPECT_TRUE(Close(tensors.second_moment, second, 1e-6));
    EXPECT_TRUE(tensors.working.equal(tensors.master.to(type())));
    EXPECT_FALSE(tensors.gradient.any().item<bool>());
  }
}

TEST_P(AdamW, AGradientThatWillBeOverwrittenGivesTheSameUpdateAndNeverStaysNan) {
  const auto updated = [](kernels::Rule rule, float gradient) {
    const AdamWTensors tensors = make_tensors(3);
    tensors.tile_rules.fill_(static_cast<int>(rule));
    tensors.gradient.fill_(gradient);
    step(tensors, {.weight_decay = 0.3});
    return tensors;
  };
  using enum kernels::Rule;
  EXPECT_TRUE(updated(kAdamWithoutClearing, 2).master.equal(updated(kAdamWithDecay, 2).master));
  EXPECT_FALSE(updated(kAdamWithoutClearing, NAN).gradient.any().item<bool>());
}

TEST_P(AdamW, SkipsAStepThatIsNotFinite) {
  for (const float poison : {NAN, INFINITY}) {
    const AdamWTensors tensors = make_tensors(5, /*loss_scale=*/1024);
    const at::Tensor before = tensors.master.clone();
    tensors.gradient.normal_()[-1].fill_(poison);
    const StepState state =
        step(tensors, {.weight_decay = 0.1, .clip_norm = 1, .adapt_loss_scale = true});
    EXPECT_EQ(state.skipped, 1);
    EXPECT_EQ(state.updates, 0);
    EXPECT_EQ(state.loss_scale, 512);
    EXPECT_TRUE(tensors.master.equal(before));
    EXPECT_FALSE(at::cat({tensors.first_moment, tensors.second_moment, tensors.gradient})
                     .any()
                     .item<bool>());
  }
}

TEST_P(AdamW, DoublesTheLossScaleAfterCleanSteps) {
  const AdamWTensors tensors = make_tensors(1);
  tensors.state.copy_(
      to_tensor(StepState{.loss_scale = 4, .steps_at_scale = kernels::kStepsToGrowLossScale - 2}));
  EXPECT_EQ(step(tensors, {.adapt_loss_scale = true}).loss_scale, 4);
  EXPECT_EQ(step(tensors, {.adapt_loss_scale = true}).loss_scale, 8);
  EXPECT_EQ(step(tensors, {.adapt_loss_scale = true}).loss_scale, 8);
}

using HugeAdamW = AdamW;
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), HugeAdamW);

TEST_P(HugeAdamW, UpdatesTheLastElements) {
  if (hardware::free_gpu_bytes() < std::int64_t{50} << 30)
    GTEST_SKIP() << "needs a GPU with 50 GiB free";
  const AdamWTensors tensors = make_tensors((std::int64_t{1} << 23) + 2);
  const auto last = [](const at::Tensor& flat) { return flat.slice(0, -kParameterTile); };
  const at::Tensor gradient = last(tensors.gradient).normal_().clone();
  const at::Tensor expected = last(tensors.master) * 0.95 -
                              0.1 * tensors.tile_lr_scales[-1] * gradient / (gradient.abs() + 1e-8);
  EXPECT_NEAR(step(tensors, {.weight_decay = 0.5}).gradient_norm, gradient.norm().item<double>(),
              1e-4);
  EXPECT_TRUE(Close(last(tensors.master), expected, 1e-6));
  EXPECT_TRUE(last(tensors.working).equal(last(tensors.master).to(type())));
}

}  // namespace
}  // namespace trainyard::ops
