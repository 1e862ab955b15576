#include "models/ops/recompute.h"

#include "models/ops/function.h"

namespace trainyard::ops {
namespace {

struct Recompute : torch::autograd::Function<Recompute> {
  static at::Tensor forward(Context* context, const at::Tensor& x, const Recomputable& function) {
    context->save_for_backward({x});
    stash(context, function);
    return function(x, /*is_second_call=*/false);
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const at::AutoGradMode differentiate(true);
    const at::Tensor x = context->get_saved_variables()[0].detach().requires_grad_();
    unstash<Recomputable>(context)(x, /*is_second_call=*/true).backward(gradients[0]);
    return {x.grad(), {}};
  }
};

}  // namespace

at::Tensor recomputed(const Recomputable& function, const at::Tensor& x) {
  return Recompute::apply(x, function);
}

}  // namespace trainyard::ops
