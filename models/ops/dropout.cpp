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
  return residual.add(x * bits.ge(std::int64_t{mask.threshold}), mask.scale);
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
  static at::Tensor forward(Context* context, const at::Tensor& x, const at::Tensor& residual,
                            const Dropout& dropout, std::int64_t site) {
    stash(context, std::pair(dropout, site));
    return fused(x, residual, dropout, site);
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const at::Tensor dy = gradients[0].contiguous();
    const auto [dropout, site] = unstash<std::pair<Dropout, std::int64_t>>(context);
    return {fused(dy, {}, dropout, site), dy, {}, {}};
  }
};

}  // namespace

at::Tensor add_dropped(Backend backend, const at::Tensor& x, const at::Tensor& residual,
                       const Dropout& dropout, std::int64_t site) {
  TORCH_CHECK(x.dim() == 2 && x.sizes() == residual.sizes() && dropout.keys.numel() == x.size(0),
              "add_dropped: input ", x.sizes(), ", keys ", dropout.keys.sizes());
  if (backend == Backend::kReference) return reference(x, residual, dropout, site);
  return FusedDropout::apply(x.contiguous(), residual.contiguous(), dropout, site);
}

}  // namespace trainyard::ops
