#include "models/kernels/heads.h"
#include "models/ops/activation.h"
#include "models/ops/fp8_scales.h"
#include "models/ops/gemm.h"
#include "models/ops/heads.h"
#include "models/ops/hopper_gemm.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/norm.h"
#include "tests/models/ops/op_test.h"

namespace trainyard::ops {
namespace {

class Fp8 : public OpTest {
 protected:
  void SetUp() override {
    OpTest::SetUp();
    if (!IsSkipped() && hardware::open_gpu().gpu.value().kernel_capability < kernels::kFirstWithFp8)
      GTEST_SKIP() << "needs a GPU with fp8";
  }

  // What the stored numbers stand for.
  static at::Tensor meant(const Operand& operand) {
    return operand.values.to(at::kFloat).to(at::kDouble) * operand.scale[0];
  }

  static void expect_transpose_agrees(const Operand& operand) {
    const at::Tensor values = operand.values.to(at::kFloat);
    const at::Tensor transposed = operand.transposed.to(at::kFloat);
    EXPECT_TRUE(transposed.slice(1, 0, values.size(0)).equal(values.t()));
    EXPECT_EQ(transposed.slice(1, values.size(0)).count_nonzero().item<int>(), 0);
  }

  // Within half a step of the format, beside the error of the kernel in bf16.
  static void expect_rounded(const Operand& operand, const at::Tensor& exact) {
    const double half_step = operand.role == Role::kGradient ? 0x1p-3 : 0x1p-4;
    const at::Tensor beyond = (meant(operand) - exact).abs() - (half_step * exact.abs());
    EXPECT_LE(beyond.max().item<double>(), op_tolerance(type()) * exact.abs().max().item<double>());
    expect_transpose_agrees(operand);
  }

  static Fp8Scales scales_for(double input, double weight, double gradient) {
    Fp8Scales scales(1, device());
    scales.amax().copy_(at::tensor({input, weight, gradient}));
    scales.rescale();
    return scales;
  }

  static constexpr std::array<std::array<std::int64_t, 2>, 5> kShapes{
      {{1, 16}, {37, 48}, {128, 128}, {130, 272}, {1031, 768}}};
};
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), Fp8);

TEST_P(Fp8, CastIsLibTorchs) {
  for (const auto [rows, columns] : kShapes) {
    for (const Role role : {Role::kInput, Role::kGradient}) {
      const Fp8Scales scales = scales_for(8, 8, 8);
      const at::Tensor x = random({rows, columns});
      const at::Tensor sums = at::ones({columns}, x.options().dtype(at::kFloat));
      poison_free_memory();
      const Operand cast = Operand::of(x, {scales.of(0)}, role, sums);
      const at::Tensor expected = (x.to(at::kFloat) / cast.scale[0]).to(cast.values.scalar_type());
      EXPECT_TRUE(cast.values.to(at::kFloat).equal(expected.to(at::kFloat)));
      expect_transpose_agrees(cast);
      EXPECT_TRUE(Close(sums, x.cpu().to(at::kDouble).sum(0) + 1, 1e-5));
    }
  }
}

TEST_P(Fp8, SaturatesOnceAndThenFollowsTheAmax) {
  const Fp8Scales scales = scales_for(1, 1, 1);
  const at::Tensor x = random({40, 32}, 1000);
  const Operand first = Operand::of(x, {scales.of(0)}, Role::kInput);
  EXPECT_EQ(first.values.to(at::kFloat).abs().max().item<float>(), 448);
  scales.update();
  EXPECT_EQ(scales.amax()[0][0].item<float>(), x.abs().max().item<float>());
  expect_rounded(Operand::of(x, {scales.of(0)}, Role::kInput), x.to(at::kDouble));
}

TEST_P(Fp8, ASkippedStepLeavesNoAmax) {
  const Fp8Scales scales = scales_for(1, 1, 1);
  for (const float skipped : {1.0F, 0.0F}) {
    Operand::of(random({40, 32}, 1e15), {scales.of(0)}, Role::kGradient);
    scales.forget_if(at::full({}, skipped, device()));
    scales.update();
    EXPECT_EQ(scales.amax().max().item<float>() > 1, skipped == 0);
  }
}

TEST_P(Fp8, NormsWriteIt) {
  for (const auto [rows, width] : kShapes) {
    for (const bool has_bias : {true, false}) {
      const at::Tensor x = random({rows, width}, 2) + 1;
      const at::Tensor gain = random({width});
      const at::Tensor bias = random({width});
      const auto normalization = [&](Backend backend) -> Normalization {
        return {make_weight(gain, backend), has_bias ? make_weight(bias, backend) : Weight{}, 1e-5,
                /*weight_offset=*/has_bias ? 0.0 : 1.0};
      };
      const Branch exact =
          pre_norm(Backend::kReference, x.to(at::kDouble), normalization(Backend::kReference));
      const Fp8Forms next{scales_for(32, 1, 1).of(0)};
      poison_free_memory();
      const Branch fused = pre_norm(Backend::kFused, x, normalization(Backend::kFused), next);
      expect_rounded(fused.normalized.cast, exact.normalized.tensor);
    }
  }
}

TEST_P(Fp8, JoinedHeadsAreThoseOfBFloat16) {
  const kernels::HeadLayout layout{.rows = 138, .heads = 4, .kv_heads = 2, .head_width = 48};
  const at::Tensor dq = random({138, 192});
  const at::Tensor dk = random({138, 96});
  const at::Tensor dv = random({138, 96});
  const auto turning = [](double fraction) {
    const models::Inputs inputs = models::Inputs::from_rows(random_tokens({3, 46}, 1));
    RopeTable table({.rotary_fraction = fraction}, 48);
    table.reserve(46, device());
    return table.at(inputs.positions, inputs.segments);
  };
  for (const Rope& rope : {Rope{}, turning(1), turning(0.67)}) {
    const auto joined = [&](const at::Tensor& scales) {
      poison_free_memory();
      Operand dqkv = Operand::empty(dq, 384, {scales}, Role::kGradient);
      kernels::join_heads_backward(launch_for(dq), layout, rope.argument(),
                                   Heads{dq, dk, dv}.argument(), dqkv.output(), {});
      return dqkv;
    };
    expect_rounded(joined(scales_for(1, 1, 8).of(0)), joined({}).values.to(at::kDouble));
  }
}

TEST_P(Fp8, ActivationsWriteIt) {
  for (const auto [rows, columns] : kShapes) {
    for (const Activation activation :
         {Activation::kGelu, Activation::kSwiGlu, Activation::kGeGlu}) {
      const bool gated = is_gated(activation);
      const Fp8Scales scales = scales_for(32, 1, 64);
      const at::Tensor x = random({rows, gated ? 2 * columns : columns});
      const at::Tensor dy = random({rows, columns});
      const at::Tensor bias = random({columns});
      const Weight exact_bias = gated ? Weight{} : make_weight(bias, Backend::kReference);
      const at::Tensor exact_x = x.to(at::kDouble).requires_grad_();
      const at::Tensor exact_y = reference_activation(activation, exact_x, exact_bias);
      exact_y.backward(dy.to(at::kDouble));

      poison_free_memory();
      const Weight fused_bias = gated ? Weight{} : make_weight(bias, Backend::kFused);
      const Operand y = Operand::empty(x, columns, {scales.of(0)}, Role::kInput);
      const Operand dx = Operand::empty(x, x.size(1), {scales.of(0)}, Role::kGradient);
      activate(activation, x, fused_bias, y);
      activation_gradient(activation, x, fused_bias, dy, dx);
      expect_rounded(y, exact_y);
      expect_rounded(dx, exact_x.grad());
      if (!gated) expect_all_close({fused_bias.gradient}, {exact_bias.gradient});
    }
  }
}

// The last shape has more tiles than the GPU has blocks.
TEST_P(Fp8, HoppersGemmsWriteIt) {
  if (!hardware::open_gpu().gpu.value().has_hopper_kernels) GTEST_SKIP() << "needs a Hopper GPU";
  using Shape = std::array<std::int64_t, 3>;
  for (const auto [rows, width, inner] : {Shape{32, 16, 32}, {288, 400, 416}, {5024, 64, 1056}}) {
    for (const Activation activation :
         {Activation::kGelu, Activation::kSwiGlu, Activation::kGeGlu}) {
      const bool gated = is_gated(activation);
      const Fp8Scales of_factors = scales_for(8, 2, 8);
      const auto factor = [&](const at::Tensor& values, Role role) {
        return Operand::of(values, {of_factors.of(0)}, role);
      };
      const Operand x = factor(random({rows, width}), Role::kInput);
      const Operand dy = factor(random({rows, width}), Role::kGradient);
      const Operand up =
          factor(random({gated ? 2 * inner : inner, width}, 1 / std::sqrt(width)), Role::kWeight);
      const Operand down = factor(random({width, inner}, 0.1), Role::kWeight);
      const at::Tensor bias = random({inner});
      const Weight exact_bias = gated ? Weight{} : make_weight(bias, Backend::kReference);
      const at::Tensor gemm = meant(x).mm(meant(up).t()).requires_grad_();
      const at::Tensor expected = reference_activation(activation, gemm, exact_bias);
      expected.backward(meant(dy).mm(meant(down)));

      const Fp8Scales scales = scales_for(64, 1, 64);
      poison_free_memory();
      const FeedForward layer{
          {{}, gated ? Weight{} : make_weight(bias, Backend::kFused)}, {}, activation};
      const at::Tensor like = bias.expand({rows, inner});
      const Operand after = Operand::empty(like, inner, {scales.of(0)}, Role::kInput);
      const at::Tensor saved = project_and_activate(x, up, layer, after);
      const Operand gradient = Operand::empty(like, gemm.size(1), {scales.of(0)}, Role::kGradient);
      back_through_activation(dy, down, layer, saved, gradient, {});
      expect_rounded(after, expected);
      expect_rounded(gradient, gemm.grad());
      expect_all_close({after.scale[2], gradient.scale[2]},
                       {expected.abs().max(), gemm.grad().abs().max()});
      if (!gated) expect_all_close({layer.up.bias.gradient}, {exact_bias.gradient});
    }
  }
}

TEST_P(Fp8, AnAdapterGetsTheUncastValuesInPlaceOfTheTranspose) {
  for (const auto [rows, columns] : kShapes) {
    const at::Tensor x = random({rows, 2 * columns});
    const at::Tensor dy = random({rows, columns});
    const auto gradient = [&](const Fp8Forms& forms) {
      poison_free_memory();
      Operand dx = Operand::empty(x, x.size(1), forms, Role::kGradient);
      activation_gradient(Activation::kSwiGlu, x, {}, dy, dx);
      return dx;
    };
    const at::Tensor scales = scales_for(32, 1, 64).of(0);
    const Operand found = gradient({scales, /*transposed=*/false, /*uncast=*/true});
    EXPECT_TRUE(meant(found).equal(meant(gradient({scales}))));
    expect_all_close({found.uncast}, {gradient({}).values});
  }
}

TEST_P(Fp8, AFrozenMatrixIsCastByItsOwnAmax) {
  const at::Tensor matrix = random({80, 48}, 3e-4);
  const Operand cast = empty_frozen_cast(at::zeros_like(matrix));
  cast_frozen(matrix, cast);
  expect_rounded(cast, matrix.to(at::kDouble));
}

TEST_P(Fp8, GemmsAreThoseOfTheRoundedFactors) {
  for (const auto [rows, in] : kShapes) {
    const Fp8Scales scales = scales_for(8, 1, 8);
    Weight weight = make_weight(random({80, in}, 0.1), Backend::kFused);
    weight.fp8_scales = scales.of(0);
    const at::NoGradGuard no_gradients;
    LinearGemms gemms({weight, {}});
    const Operand x = gemms.input(random({rows, in}));
    const Operand dy = gemms.gradient(random({rows, 80}));
    const at::Tensor w = meant(Operand::of(weight.value, {scales.of(0)}, Role::kWeight));
    const at::Tensor bias = random({80});
    const at::Tensor residual = random({rows, 80});
    expect_all_close({gemms.forward(x, bias, residual), gemms.backward(x, dy), weight.gradient},
                     {meant(x).mm(w.t()) + bias + residual, meant(dy).mm(w),
                      meant(dy).t().mm(meant(x)) + kStart});
  }
}

}  // namespace
}  // namespace trainyard::ops
