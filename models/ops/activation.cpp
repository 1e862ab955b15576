#include "models/ops/activation.h"

#include <numbers>

#include "models/kernels/activation.h"
#include "models/ops/function.h"
#include "models/ops/kernel_arguments.h"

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

struct FusedBiasGelu : torch::autograd::Function<FusedBiasGelu> {
  static at::Tensor forward(Context* context, const at::Tensor& x, const Weight& bias) {
    at::Tensor y = at::empty_like(x);
    kernels::bias_gelu_forward(launch_for(x), extent_of(x), pointer(x), pointer(bias.value),
                               pointer(y));
    context->save_for_backward({x});
    keep(context, "bias", bias);
    return y;
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const at::Tensor x = context->get_saved_variables()[0];
    const at::Tensor dy = gradients[0].contiguous();
    const Weight bias = kept(context, "bias");
    const at::Tensor dx = at::empty_like(x);
    kernels::bias_gelu_backward(launch_for(x), extent_of(x), pointer(x), pointer(bias.value),
                                pointer(dy), pointer(dx), SumInto(bias.gradient).argument());
    return {dx, {}};
  }
};

struct FusedSwiGlu : torch::autograd::Function<FusedSwiGlu> {
  static at::Tensor forward(Context* context, const at::Tensor& gate_up) {
    std::vector<std::int64_t> shape = gate_up.sizes().vec();
    shape.back() /= 2;
    at::Tensor y = gate_up.new_empty(shape);
    kernels::swiglu_forward(launch_for(y), extent_of(y), pointer(gate_up), pointer(y));
    context->save_for_backward({gate_up});
    return y;
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const at::Tensor gate_up = context->get_saved_variables()[0];
    const at::Tensor dy = gradients[0].contiguous();
    const at::Tensor dgate_up = at::empty_like(gate_up);
    kernels::swiglu_backward(launch_for(dy), extent_of(dy), pointer(gate_up), pointer(dy),
                             pointer(dgate_up));
    return {dgate_up};
  }
};

}  // namespace

at::Tensor bias_gelu(Backend backend, const at::Tensor& x, const Weight& bias) {
  TORCH_CHECK(x.size(-1) == bias.value.numel(), "bias_gelu: input ", x.sizes(), ", bias ",
              bias.value.sizes());
  if (backend == Backend::kFused) return FusedBiasGelu::apply(x.contiguous(), bias);
  if (x.is_cpu() && x.scalar_type() == at::kFloat) return GeluBySigmoid::apply(x + bias.tracked());
  return at::gelu(x + bias.tracked(), "tanh");
}

at::Tensor swiglu(Backend backend, const at::Tensor& gate_up) {
  TORCH_CHECK(gate_up.size(-1) % 2 == 0, "swiglu: ", gate_up.sizes(), " has no two halves");
  if (backend == Backend::kFused) return FusedSwiGlu::apply(gate_up.contiguous());
  const std::vector<at::Tensor> halves = gate_up.chunk(2, -1);
  return at::silu(halves[0]) * halves[1];
}

}  // namespace trainyard::ops
