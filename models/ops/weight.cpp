#include "models/ops/weight.h"

#include "models/ops/function.h"

namespace trainyard::ops {
namespace {

struct Track : torch::autograd::Function<Track> {
  static at::Tensor forward(Context* context, const at::Tensor& value, const Weight& weight) {
    stash(context, weight);
    return value;
  }
  static Tensors backward(Context* context, const Tensors& gradients) {
    unstash<Weight>(context).gradient.add_(gradients[0]);
    return Tensors(2);
  }
};

}  // namespace

at::Tensor Weight::tracked() const {
  return gradient.defined() && at::GradMode::is_enabled() ? Track::apply(value, *this) : value;
}

}  // namespace trainyard::ops
