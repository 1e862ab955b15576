#include "models/ops/dropout.h"

#include "models/kernels/dropout.h"
#include "models/ops/function.h"
#include "models/ops/kernel_arguments.h"

namespace trainyard::ops {
namespace {

constexpr std::int64_t kLow32Bits = 0xFFFFFFFF;

kernels::DropoutMask mask_for(double rate, std::int64_t site) {
  constexpr std::int64_t kGoldenRatio = 0x9E3779B9;  // keeps the sites' indexes far apart
  return {.keys = nullptr,
          .positions = nullptr,
          .salt = static_cast<std::uint32_t>(site * kGoldenRatio),
          .threshold = static_cast<std::uint32_t>(rate * kLow32Bits),
          .scale = static_cast<float>(1 / (1 - rate))};
}

at::Tensor scramble(at::Tensor x) {
  const auto folded = [](const at::Tensor& bits) { return bits ^ bits.bitwise_right_shift(16); };
  for (int round = 0; round < 2; ++round)
    x = (folded(x) * std::int64_t{kernels::kScrambleFactor}) & kLow32Bits;
  return folded(x);
}

at::Tensor reference(const at::Tensor& x, const at::Tensor& residual, const Dropout& dropout,
                     std::int64_t site) {
  const kernels::DropoutMask mask = mask_for(dropout.rate, site);
  const at::Tensor indexes = at::arange(x.size(1), dropout.keys.options().dtype(at::kLong))
                                 .add(dropout.positions.unsqueeze(1), x.size(1));
  const at::Tensor bits = scramble(scramble((indexes + std::int64_t{mask.salt}) & kLow32Bits) ^
                                   dropout.keys.unsqueeze(1));
  const at::Tensor kept = x * bits.ge(std::int64_t{mask.threshold});
  return residual.defined() ? residual.add(kept, mask.scale) : kept * mask.scale;
}

at::Tensor fused(const at::Tensor& x, const at::Tensor& residual, const Dropout& dropout,
                 std::int64_t site) {
  kernels::DropoutMask mask = mask_for(dropout.rate, site);
  mask.keys = pointer<std::int32_t>(dropout.keys);
  mask.positions = pointer<std::int32_t>(dropout.positions);
  at::Tensor y = at::empty_like(x);
  kernels::dropout(launch_for(x), extent_of(x), mask, pointer(x), pointer(residual), pointer(y));
  return y;
}

struct FusedDropout : torch::autograd::Function<FusedDropout> {
  static at::Tensor forward(Context* context, const at::Tensor& x,
                            const std::optional<at::Tensor>& residual, const Dropout& dropout,
                            std::int64_t site) {
    stash(context, std::tuple(dropout, site, residual.has_value()));
    return fused(x, residual.value_or(at::Tensor()), dropout, site);
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const at::Tensor dy = gradients[0].contiguous();
    const auto [dropout, site, has_residual] =
        unstash<std::tuple<Dropout, std::int64_t, bool>>(context);
    return {fused(dy, {}, dropout, site), has_residual ? dy : at::Tensor(), {}, {}};
  }
};

}  // namespace

at::Tensor add_dropped(Backend backend, const at::Tensor& x, const at::Tensor& residual,
                       const Dropout& dropout, std::int64_t site) {
  TORCH_CHECK(x.dim() == 2 && (!residual.defined() || x.sizes() == residual.sizes()) &&
                  dropout.keys.numel() == x.size(0),
              "add_dropped: input ", x.sizes(), ", keys ", dropout.keys.sizes());
  if (backend == Backend::kReference) return reference(x, residual, dropout, site);
  return FusedDropout::apply(x.contiguous(), dense_if_defined(residual), dropout, site);
}

}  // namespace trainyard::ops
