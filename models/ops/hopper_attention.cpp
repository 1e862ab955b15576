#include "models/ops/hopper_attention.h"

#include <cmath>

#include "models/kernels/hopper/attention.h"
#include "models/kernels/hopper/available.h"
#include "models/ops/function.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

namespace hopper = kernels::hopper;

at::Tensor schedule_for(const at::Tensor& query, const Segments& segments, std::int64_t window) {
  Segments::Schedules unshared;
  at::Tensor& schedule = (segments.schedules ? *segments.schedules : unshared)[window];
  if (schedule.defined()) return schedule;
  schedule = segments.offsets.new_empty({hopper::schedule_size(query.size(0))});
  hopper::schedule_attention(
      launch_for(query),
      {query.size(0), static_cast<int>(segments.count()), pointer<std::int32_t>(segments.offsets)},
      static_cast<int>(window), pointer<std::int32_t>(schedule));
  return schedule;
}

kernels::HeadLayout layout_of(const Heads& heads) {
  return {heads.query.size(0), static_cast<int>(heads.query.size(1)),
          static_cast<int>(heads.key.size(1)), static_cast<int>(heads.query.size(2))};
}

struct HopperAttention : torch::autograd::Function<HopperAttention> {
  struct Kept {
    at::Tensor schedule;
    float scale;

    [[nodiscard]] hopper::Attention argument(const Heads& heads,
                                             const AttentionResult& result) const {
      return {layout_of(heads),
              scale,
              pointer<std::int32_t>(schedule),
              heads.argument(),
              pointer(result.output),
              pointer<float>(result.log_sum_exp)};
    }
  };

  static at::Tensor forward(Context* context, const at::Tensor& query, const at::Tensor& key,
                            const at::Tensor& value, const Segments& segments,
                            const AttentionOptions& options) {
    const Kept kept{schedule_for(query, segments, options.window),
                    static_cast<float>(options.scale.value_or(1 / std::sqrt(query.size(2))))};
    AttentionResult result;
    if (options.memo != nullptr) result = std::exchange(*options.memo, {});
    if (!result.output.defined()) {
      result = {query.new_empty({query.size(0), query.size(1) * query.size(2)}),
                query.new_empty({query.size(1), hopper::padded_tokens(query.size(0))}, at::kFloat)};
      hopper::attention_forward(launch_for(query), kept.argument({query, key, value}, result));
      if (options.memo != nullptr) *options.memo = {result.output.detach(), result.log_sum_exp};
    }
    context->save_for_backward({query, key, value, result.output, result.log_sum_exp});
    stash(context, kept);
    return result.output;
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const Tensors saved = context->get_saved_variables();
    const Heads heads{saved[0], saved[1], saved[2]};
    const AttentionResult result{saved[3], saved[4]};
    const at::Tensor doutput = gradients[0].contiguous();
    const at::Tensor scratch = at::empty_like(result.log_sum_exp);
    const Heads dheads = heads.empty_like();
    const Span span(kAttentionGradientSpan, Cost{});  // the profile goes by forward's cost
    hopper::attention_backward(launch_for(doutput), unstash<Kept>(context).argument(heads, result),
                               pointer(doutput), dheads.argument(), pointer<float>(scratch));
    return {dheads.query, dheads.key, dheads.value, {}, {}};
  }
};

}  // namespace

bool fits_hopper_attention(const at::Tensor& query) {
  return query.scalar_type() == at::kBFloat16 && hopper::fits_attention(query.size(2)) &&
         hopper::available();
}

at::Tensor hopper_attention(const Heads& heads, const Segments& segments,
                            const AttentionOptions& options) {
  const Heads dense = heads.with_dense_rows();
  return HopperAttention::apply(dense.query, dense.key, dense.value, segments, options);
}

}  // namespace trainyard::ops
