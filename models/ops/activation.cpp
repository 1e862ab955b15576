#include "models/ops/activation.h"

#include <numbers>

#include "models/ops/function.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

// The same GELU as x * sigmoid(x * (a + b x^2)). On a CPU the sigmoid takes a quarter of the time
// of LibTorch's tanh, and backward can reuse it.
struct GeluBySigmoid : torch::autograd::Function<GeluBySigmoid> {
  static constexpr double kA = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kB = 0.044715 * kA;

  static at::Tensor cubic(const at::Tensor& x, double b) {
    return at::addcmul(x.new_full({}, kA), x, x, b).mul_(x);
  }

  static at::Tensor forward(Context* context, const at::Tensor& x) {
    const at::Tensor gate = cubic(x, kB).sigmoid_();
    context->save_for_backward({x, gate});
    return x * gate;
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const Tensors saved = context->get_saved_variables();
    const at::Tensor& gate = saved[1];
    at::Tensor slope = cubic(saved[0], 3 * kB);
    return {at::sigmoid_backward_out(slope, slope, gate).add_(gate).mul_(gradients[0])};
  }
};

at::Tensor reference_gelu(const at::Tensor& x) {
  if (x.is_cpu() && x.scalar_type() == at::kFloat) return GeluBySigmoid::apply(x);
  return at::gelu(x, "tanh");
}

}  // namespace

at::Tensor reference_activation(Activation activation, const at::Tensor& x, const Weight& bias) {
  if (!is_gated(activation)) return reference_gelu(x + bias.tracked());
  const std::vector<at::Tensor> halves = x.chunk(2, -1);
  const at::Tensor& gate = halves[0];
  return (activation == Activation::kGeGlu ? reference_gelu(gate) : at::silu(gate)) * halves[1];
}

void activate(Activation activation, const at::Tensor& x, const Weight& bias, const Operand& y) {
  const Span span("activation", {x, y.values, y.transposed});
  if (is_gated(activation)) {
    kernels::glu_forward(launch_for(x), extent_of(y.values), gate_of(activation), pointer(x),
                         y.output());
  } else {
    kernels::bias_gelu_forward(launch_for(x), extent_of(x), pointer(x), pointer(bias.value),
                               y.output());
  }
}

void activation_gradient(Activation activation, const at::Tensor& x, const Weight& bias,
                         const at::Tensor& dy, const Operand& dx) {
  const Span span("activation gradient", {x, dy, dx.values, dx.transposed});
  if (is_gated(activation)) {
    kernels::glu_backward(launch_for(x), extent_of(dy), gate_of(activation), pointer(x),
                          pointer(dy), dx.output());
  } else {
    kernels::bias_gelu_backward(launch_for(x), extent_of(x), pointer(x), pointer(bias.value),
                                pointer(dy), dx.output(), SumInto(bias.gradient).argument());
  }
}

}  // namespace trainyard::ops
