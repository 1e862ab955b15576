#include "models/ops/hopper_gemm.h"

#include "models/ops/activation.h"
#include "tests/models/ops/op_test.h"

namespace trainyard::ops {
namespace {

// Our GEMMs alone, for the checkers that cannot follow cuBLASLt's around them.
class HopperGemms : public HopperTest {
 protected:
  // Rows, depth and columns. The last has more tiles than the GPU has blocks.
  static constexpr std::array<std::array<std::int64_t, 3>, 3> kGemms{
      {{1, 8, 32}, {257, 392, 416}, {5001, 64, 1056}}};
};
TRAINYARD_TEST_ON(testing::Values(on_gpu(at::kBFloat16)), HopperGemms);

TEST_P(HopperGemms, FuseTheActivation) {
  for (const auto [rows, width, inner] : kGemms) {
    for (const Activation activation :
         {Activation::kGelu, Activation::kSwiGlu, Activation::kGeGlu}) {
      const bool gated = is_gated(activation);
      const at::Tensor x = random({rows, width});
      const at::Tensor dy = random({rows, width});
      const at::Tensor up = random({gated ? 2 * inner : inner, width}, 1 / std::sqrt(width));
      const at::Tensor down = random({width, inner}, 0.1);
      const at::Tensor bias = random({inner});
      const Weight exact_bias = gated ? Weight{} : make_weight(bias, Backend::kReference);
      const at::Tensor gemm = x.to(at::kDouble).mm(up.to(at::kDouble).t()).requires_grad_();
      const at::Tensor expected = reference_activation(activation, gemm, exact_bias);
      expected.backward(dy.to(at::kDouble).mm(down.to(at::kDouble)));

      poison_free_memory();
      const FeedForward layer{{{up, {}}, gated ? Weight{} : make_weight(bias, Backend::kFused)},
                              {{down, {}}, {}},
                              activation};
      const at::Tensor after = x.new_empty({rows, inner});
      const at::Tensor again = at::empty_like(after);
      const at::Tensor saved = project_and_activate({x}, {up}, layer, {after});
      const at::Tensor gradient = x.new_empty({rows, up.size(0)});
      back_through_activation({dy}, {down}, layer, saved, {gradient}, again);
      expect_all_close({after, gradient, gated ? again : layer.up.bias.gradient},
                       {expected, gemm.grad(), gated ? expected : exact_bias.gradient});
    }
  }
}

TEST_P(HopperGemms, FuseTheSoftmax) {
  for (const auto [rows, width, padded] : kGemms) {
    const std::int64_t vocabulary = padded - 11;
    const at::Tensor hidden = random({rows, width});
    const at::Tensor head = random({padded, width}, 0.1);
    const at::Tensor targets = random_tokens({rows}, vocabulary);
    targets.slice(0, 3, 14).fill_(kMasked);
    const at::Tensor logits = hidden.to(at::kDouble).mm(head.to(at::kDouble).t()).requires_grad_();
    const at::Tensor expected = at::cross_entropy_loss(
        logits.slice(1, 0, vocabulary), targets.to(at::kLong), {}, at::Reduction::None, kMasked);
    expected.backward(at::full_like(expected, 37));

    poison_free_memory();
    const at::Tensor losses = at::empty_like(targets, at::kFloat);
    const LogitGradient found =
        logit_gradient(hidden, {{head, {}}, vocabulary}, targets, losses.new_full({}, 37), losses);
    expect_all_close({losses, found.factors * found.unscaled, found.scaled_hidden},
                     {expected, logits.grad(), found.factors * hidden});
  }
}

}  // namespace
}  // namespace trainyard::ops
