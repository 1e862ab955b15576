#include "models/ops/feed_forward.h"

#include "models/ops/activation.h"
#include "models/ops/function.h"
#include "models/ops/gemm.h"
#include "models/ops/hopper_gemm.h"
#include "models/ops/kernel_arguments.h"

namespace trainyard::ops {
namespace {

// The kernels of gated activations take no bias, so there it goes with the GEMM.
bool gemm_adds_bias(const FeedForward& layer) {
  return is_gated(layer.activation) && layer.up.bias.defined();
}

// One function for all three steps, since the activation either is part of a GEMM or gives it
// FP8, and neither could pass through autograd.
struct FusedFeedForward : torch::autograd::Function<FusedFeedForward> {
  struct Kept {
    FeedForward layer;
    LinearGemms up, down;
    Operand x;
    at::Tensor before;  // the activation's input, or what Hopper's GEMM has saved instead
    Operand after;
    bool has_residual;
  };

  static bool fuses_activation(const FeedForward& layer, const at::Tensor& x) {
    return !gemm_adds_bias(layer) && fits_hopper_gemms(layer, extent_of(x).rows);
  }

  static at::Tensor forward(Context* context, const at::Tensor& x, const Operand& cast,
                            const std::optional<at::Tensor>& residual, const FeedForward& layer) {
    LinearGemms up(layer.up);
    LinearGemms down(layer.down);
    const Operand input = up.input(x, cast);
    Operand after = down.empty_input(x);
    at::Tensor before;
    if (fuses_activation(layer, x)) {
      before = project_and_activate(input, up.matrix(), layer, after);
    } else {
      before = up.forward(input, gemm_adds_bias(layer) ? layer.up.bias.value : at::Tensor());
      activate(layer.activation, before, layer.up.bias, after);
    }
    at::Tensor y = layer.only_for_backward ? at::empty_like(x)
                                           : down.forward(after, layer.down.bias.value,
                                                          residual.value_or(at::Tensor()));
    if (fuses_activation(layer, x) && is_gated(layer.activation) && !after.is_fp8()) after = {};
    stash(context, Kept{layer, up.for_backward(), down.for_backward(), input.for_backward(), before,
                        after.for_backward(), residual.has_value()});
    return y;
  }

  static Operand back_to_activation(Kept& kept, const at::Tensor& output_gradient) {
    const FeedForward& layer = kept.layer;
    const Operand dy = kept.down.gradient(output_gradient, layer.down.bias.gradient);
    const at::Tensor before = std::move(kept.before);
    Operand after = std::move(kept.after);
    if (fuses_activation(layer, output_gradient)) {
      Operand gradient = kept.up.empty_gradient(output_gradient);
      if (!after.is_fp8() && !after.values.defined())
        after = kept.down.empty_input(output_gradient);
      back_through_activation(dy, kept.down.matrix(), layer, before, gradient, after.values);
      kept.down.add_weight_gradients(after, dy);
      return gradient;
    }
    const at::Tensor upstream = kept.down.backward(std::exchange(after, {}), dy);
    if (gemm_adds_bias(layer)) {
      const Operand uncast = Operand::empty(before, before.size(-1), {}, Role::kGradient);
      activation_gradient(layer.activation, before, {}, upstream, uncast);
      return kept.up.gradient(uncast.values, layer.up.bias.gradient);
    }
    Operand gradient = kept.up.empty_gradient(before);
    activation_gradient(layer.activation, before, layer.up.bias, upstream, gradient);
    return gradient;
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    Kept kept = unstash<Kept>(context);
    const at::Tensor dy = gradients[0].contiguous();
    const Operand gradient = back_to_activation(kept, dy);
    return {kept.up.backward(kept.x, gradient), {}, kept.has_residual ? dy : at::Tensor(), {}};
  }
};

}  // namespace

at::Tensor feed_forward(Backend backend, const LayerInput& input, const FeedForward& layer,
                        const at::Tensor& residual) {
  const auto& [x, cast] = input;
  const bool gated = is_gated(layer.activation);
  const at::Tensor& up = layer.up.weight.value;
  const at::Tensor& down = layer.down.weight.value;
  TORCH_CHECK(x.size(-1) == up.size(1) && up.size(0) == (gated ? 2 : 1) * down.size(1) &&
                  down.size(0) == up.size(1) && (gated || layer.up.bias.defined()) &&
                  (!residual.defined() || residual.numel() == x.numel()),
              "feed_forward: input ", x.sizes(), ", weights ", up.sizes(), " and ", down.sizes());
  if (backend == Backend::kFused) {
    return FusedFeedForward::apply(x.contiguous(), cast, dense_if_defined(residual), layer);
  }
  const at::Tensor before =
      linear(backend, input, {layer.up.weight, gated ? layer.up.bias : Weight{}, layer.up.adapter});
  return linear(backend, {reference_activation(layer.activation, before, layer.up.bias)},
                layer.down, residual);
}

}  // namespace trainyard::ops
