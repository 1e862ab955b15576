#include "models/ops/cross_entropy.h"

#include "tests/models/ops/op_test.h"

namespace trainyard::ops {
namespace {

class CrossEntropy : public OpTest {
 protected:
  // In bf16 on Hopper, a multiple of 8 runs in our own GEMM.
  static constexpr std::int64_t kOdd = 45;
  static constexpr std::int64_t kAligned = 72;

  // Its padding is not zero, to see that it is ignored.
  static at::Tensor random_head(std::int64_t vocabulary, std::int64_t width) {
    return random({((vocabulary / kVocabularyMultiple) + 1) * kVocabularyMultiple, width}, 0.1);
  }

  static Tensors results(Backend backend, const at::Tensor& hidden, const at::Tensor& head,
                         std::int64_t vocabulary, const at::Tensor& targets,
                         std::int64_t chunk_rows) {
    const Weight weight = make_weight(head, backend);
    const TokenLosses result = head_cross_entropy(
        backend, hidden.to(weight.value.scalar_type()), {weight, vocabulary}, targets,
        at::full({}, 37.0, at::dtype(at::kFloat).device(device())), chunk_rows);
    return {result.losses, result.hidden_gradient, weight.gradient - kStart};
  }

  static void expect_reference_results(std::int64_t width) {
    // The last is too long for the kernel's shared memory.
    for (const std::int64_t vocabulary : {31, 127, 128, 4099, 50257, 131101}) {
      const at::Tensor hidden = random({3, 29, width});
      const at::Tensor head = random_head(vocabulary, width);
      const at::Tensor targets = random_tokens({3, 29}, vocabulary);
      targets[0].narrow(0, 3, 11).fill_(kMasked);
      targets[1][0].fill_(0);
      targets[2][28].fill_(vocabulary - 1);
      const Tensors expected = results(Backend::kReference, hidden, head, vocabulary, targets, 0);
      for (const std::int64_t chunk_rows : {0, 13}) {
        poison_free_memory();
        expect_all_close(results(Backend::kFused, hidden, head, vocabulary, targets, chunk_rows),
                         expected);
      }
      expect_all_close(
          {head_cross_entropy(Backend::kFused, hidden, {{head, {}}, vocabulary}, targets).losses},
          {expected[0]});
    }
  }

  static void expect_no_overflow(std::int64_t width) {
    const at::Tensor hidden = random({40, width}, 300);
    const at::Tensor head = random_head(1000, width);
    const at::Tensor targets = random_tokens({40}, 1000);
    expect_all_close({results(Backend::kFused, hidden, head, 1000, targets, 0)[0]},
                     {results(Backend::kReference, hidden, head, 1000, targets, 0)[0]});
  }

  static void expect_nan_in_the_loss(std::int64_t width) {
    const at::Tensor head = random_head(1000, width);
    head[777][3].fill_(NAN);
    const Tensors found =
        results(Backend::kFused, random({4, width}), head, 1000, random_tokens({4}, 700), 0);
    EXPECT_TRUE(found[0].isnan().all().item<bool>());
  }
};
TRAINYARD_TEST_ON(gpu_placements(), CrossEntropy);

TEST_P(CrossEntropy, MatchesReference) { expect_reference_results(kOdd); }
TEST_P(CrossEntropy, MatchesReferenceAligned) { expect_reference_results(kAligned); }
TEST_P(CrossEntropy, LargeLogitsDoNotOverflow) { expect_no_overflow(kOdd); }
TEST_P(CrossEntropy, LargeLogitsDoNotOverflowAligned) { expect_no_overflow(kAligned); }
TEST_P(CrossEntropy, NanReachesTheLoss) { expect_nan_in_the_loss(kOdd); }
TEST_P(CrossEntropy, NanReachesTheLossAligned) { expect_nan_in_the_loss(kAligned); }

using HugeLogits = CrossEntropy;
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), HugeLogits);

TEST_P(HugeLogits, LastRowsAreRight) {
  constexpr std::int64_t kVocabulary = 50257;
  constexpr std::int64_t kRows = 43000;  // past 2^31 logits in one chunk
  if (hardware::free_gpu_bytes() < std::int64_t{8} << 30)
    GTEST_SKIP() << "needs a GPU with 8 GiB free";
  for (const std::int64_t width : {kOdd, kAligned}) {
    const at::Tensor hidden = random({kRows, width});
    const at::Tensor head = random_head(kVocabulary, width);
    const at::Tensor targets = random_tokens({kRows}, kVocabulary);
    targets.slice(0, 0, -8).fill_(kMasked);
    const Tensors found = results(Backend::kFused, hidden, head, kVocabulary, targets, kRows);
    expect_all_close({found[0].slice(0, -8), found[1].slice(0, -8), found[2]},
                     results(Backend::kReference, hidden.slice(0, -8), head, kVocabulary,
                             targets.slice(0, -8), 0));
  }
}

}  // namespace
}  // namespace trainyard::ops
