#include "models/ops/materialize.h"

#include "models/ops/kernel_arguments.h"
#include "models/ops/linear.h"
#include "models/ops/split_gemm.h"
#include "tests/models/ops/op_test.h"

namespace trainyard::ops {
namespace {

// Within a block of threads, across blocks, and with NF4's blocks across rows.
constexpr std::array<std::array<std::int64_t, 2>, 5> kMatrices{
    {{1, 8}, {33, 72}, {130, 264}, {257, 1024}, {7, 45}}};

Weight compressed(const at::Tensor& like, std::vector<StoredRows> rows) {
  return {.value = like.new_zeros({}).expand(like.sizes()),
          .gradient = {},
          .compressed = std::move(rows)};
}

Nf4 in_nf4(const at::Tensor& matrix, bool double_quantized) {
  Nf4 quantized = Nf4::zeros(matrix.sizes(), double_quantized, matrix.device());
  quantized.quantize(matrix);
  return quantized;
}

using FusedMaterialize = OpTest;
TRAINYARD_TEST_ON(gpu_placements(), FusedMaterialize);

TEST_P(FusedMaterialize, DequantizesBitForBit) {
  for (const auto [rows, columns] : kMatrices) {
    for (const bool double_quantized : {true, false}) {
      const at::Tensor matrix = random({rows, columns}, 0.05);
      const Nf4 quantized = in_nf4(matrix, double_quantized);
      poison_free_memory();
      const at::Tensor found = materialize({compressed(matrix, {quantized}), {}});
      EXPECT_TRUE(found.equal(quantized.dequantized().to(type()))) << rows;
      EXPECT_TRUE(
          found.cpu().equal(in_nf4(matrix.cpu(), double_quantized).dequantized().to(type())))
          << rows;
    }
  }
}

// Three stacked layers, of which the middle one has no adapter.
TEST_P(FusedMaterialize, FoldsAdaptersIntoTheirOwnRows) {
  if (!kernels::can_fold(launch_for(random({1})).type)) GTEST_SKIP() << "needs 16 bits on Ampere";
  for (const auto [rows, columns] : std::span(kMatrices).first(4)) {
    for (const std::int64_t rank : {4, 16, 20, 128}) {
      const at::Tensor stack = random({3 * rows, columns});
      const Nf4 first = in_nf4(stack.slice(0, 0, rows), true);
      const at::Tensor a = random({2 * rank, columns}, 0.3);
      const at::Tensor b = random({2, rows, rank}, 0.3);
      const Adapter adapter{.a = {a, {}},
                            .parts = {{0, {b[0], {}}}, {2 * rows, {b[1], {}}}},
                            .scale = 1.5,
                            .folds = true};
      const at::Tensor updates = 1.5 * b.to(at::kDouble).bmm(a.to(at::kDouble).view({2, rank, -1}));
      const at::Tensor update = at::cat({updates[0], at::zeros_like(updates[0]), updates[1]});
      const std::vector<at::Tensor> rest = stack.slice(0, rows).chunk(2);
      poison_free_memory();
      expect_all_close(
          {materialize({{stack, {}}, {}, adapter}),
           materialize({compressed(stack, {first, rest[0], rest[1]}), {}, adapter})},
          {stack + update, at::cat({first.dequantized(), stack.slice(0, rows)}) + update});
    }
  }
}

using Dithering = OpTest;
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), Dithering);

TEST_P(Dithering, KeepsAnUpdateFarBelowTheRoundingStep) {
  const at::Tensor weight = random({512, 1024}).sign() + random({512, 1024}, 0.1);
  const at::Tensor a = random({4, 1024}).sign() / 2;
  const at::Tensor b = random({512, 4}).sign();
  const auto change = [&](double scale) {
    const Adapter adapter{.a = {a, {}}, .parts = {{0, {b, {}}}}, .scale = scale, .folds = true};
    return materialize({{weight, {}}, {}, adapter}).to(at::kDouble) - weight;
  };
  EXPECT_EQ(change(0).count_nonzero().item<std::int64_t>(), 0);
  EXPECT_NEAR((change(1e-4) * b.mm(a)).mean().item<double>(), 1e-4, 5e-6);
}

using CompressedGemms = OpTest;
TRAINYARD_TEST_ON(testing::Values(on_cpu(at::kFloat), on_gpu(at::kFloat)), CompressedGemms);

TEST_P(CompressedGemms, EqualTheDenseOnes) {
  const Nf4 quantized = in_nf4(random({33, 700}), true);
  const at::Tensor narrow = random({900, 700}).to(at::kBFloat16);  // of several slabs
  const at::Tensor dense = at::cat({quantized.dequantized(), narrow}).to(at::kDouble);
  for (const std::int64_t tokens : {1, 40}) {
    const at::Tensor x = random({tokens, 700}).requires_grad_();
    const at::Tensor dy = random({tokens, 933});
    const at::Tensor y = compressed_gemm(x, compressed(dense.to(type()), {quantized, narrow}));
    y.backward(dy);
    expect_all_close({y, x.grad()},
                     {x.to(at::kDouble).mm(dense.t()), dy.to(at::kDouble).mm(dense)});
  }
}

using SplitGemms = OpTest;
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kFloat)), SplitGemms);

TEST_P(SplitGemms, AreAsExactAsFp32) {
  if (!kernels::can_fold(kernels::Type::kBFloat16)) GTEST_SKIP() << "needs bf16";
  const at::NoGradGuard no_gradients;
  for (const std::int64_t depth : {45, 2048, 4099, 14336}) {
    const at::Tensor stack = random({333, depth}).to(at::kBFloat16);
    Weight weight = compressed(stack.to(type()), {stack.slice(0, 0, 33), stack.slice(0, 33)});
    weight.splits_inputs = true;
    const at::Tensor x = random({131, depth});
    const at::Tensor bias = random({333});
    const at::Tensor residual = random({131, 333});
    ASSERT_TRUE(fits_split_gemm(x, weight));
    const at::Tensor exact = x.to(at::kDouble).mm(stack.to(at::kDouble).t());
    expect_all_close(
        {compressed_gemm(x, weight), linear(Backend::kFused, {x}, {weight, {bias, {}}}, residual)},
        {exact, exact + bias + residual});
  }
}

}  // namespace
}  // namespace trainyard::ops
