#include "models/ops/feed_forward.h"

#include "models/ops/activation.h"
#include "models/ops/function.h"
#include "models/ops/hopper_products.h"
#include "models/ops/products.h"

namespace trainyard::ops {
namespace {

// One function for all three steps, since the activation either is part of a product or gives it
// FP8, and neither could pass through autograd.
struct FusedFeedForward : torch::autograd::Function<FusedFeedForward> {
  struct Kept {
    FeedForward layer;
    Products up, down;
    Operand x;
    at::Tensor before;  // the activation
    Operand after;
    bool has_residual;
  };

  static bool is_in_products(const FeedForward& layer) {
    const Weight& down = layer.down.weight;
    return fits_hopper_products(down, down.value.size(1), down.value.size(0));
  }

  static at::Tensor forward(Context* context, const at::Tensor& x, const Operand& cast,
                            const std::optional<at::Tensor>& residual, const FeedForward& layer) {
    const Products up(layer.up.weight);
    const Products down(layer.down.weight);
    const Operand input = up.input(x, cast);
    Operand after = down.empty_input(x);
    at::Tensor before;
    if (is_in_products(layer)) {
      before = project_and_activate(x, layer, after.values);
    } else {
      before = up.forward(input);
      activate(layer.activation, before, layer.up.bias, after);
    }
    at::Tensor y = down.forward(after, layer.down.bias.value, residual.value_or(at::Tensor()));
    if (is_in_products(layer) && layer.activation == Activation::kSwiGlu) after = {};
    stash(context, Kept{layer, up.for_backward(), down.for_backward(), input.for_backward(), before,
                        after.for_backward(), residual.has_value()});
    return y;
  }

  static Operand back_to_activation(Kept& kept, const at::Tensor& output_gradient) {
    const FeedForward& layer = kept.layer;
    const Operand dy = kept.down.gradient(output_gradient, layer.down.bias.gradient);
    const at::Tensor before = std::move(kept.before);
    Operand after = std::move(kept.after);
    if (is_in_products(layer)) {
      Operand gradient = kept.up.empty_gradient(before);
      if (!after.values.defined()) after = kept.down.empty_input(before);
      back_through_activation(output_gradient, layer, before, gradient.values, after.values);
      kept.down.add_weight_gradient(after, dy);
      return gradient;
    }
    const at::Tensor upstream = kept.down.backward(std::exchange(after, {}), dy);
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

at::Tensor feed_forward(Backend backend, const Input& input, const FeedForward& layer,
                        const at::Tensor& residual) {
  const auto& [x, cast] = input;
  const bool gated = layer.activation == Activation::kSwiGlu;
  const at::Tensor& up = layer.up.weight.value;
  const at::Tensor& down = layer.down.weight.value;
  TORCH_CHECK(x.size(-1) == up.size(1) && up.size(0) == (gated ? 2 : 1) * down.size(1) &&
                  down.size(0) == up.size(1) && layer.up.bias.defined() != gated &&
                  (!residual.defined() || residual.numel() == x.numel()),
              "feed_forward: input ", x.sizes(), ", weights ", up.sizes(), " and ", down.sizes());
  if (backend == Backend::kFused) {
    return FusedFeedForward::apply(
        x.contiguous(), cast,
        residual.defined() ? std::optional(residual.contiguous()) : std::nullopt, layer);
  }
  const at::Tensor before = linear(backend, x, {layer.up.weight, {}});
  return linear(backend, reference_activation(layer.activation, before, layer.up.bias), layer.down,
                residual);
}

}  // namespace trainyard::ops
