#include "pipeline/checkpoint/state_gatherer.h"

namespace trainyard {

StateGatherer::StateGatherer(distributed::DataParallel& parallel, const TrainingState& state,
                             std::size_t buffers, int writers)
    : parallel_(parallel),
      state_(state),
      buffers_(buffers),
      writers_(writers),
      rounds_per_buffer_((parallel.store().layout().buckets().size() + writers - 1) / writers) {}

at::Tensor StateGatherer::values_of(TrainingState::Buffer buffer,
                                    const models::Parameter& parameter) {
  const std::size_t round = (buffer * rounds_per_buffer_) + (parameter.bucket / writers_);
  TORCH_CHECK(round + 1 >= next_round_, parameter.name, " was asked for too late");
  run_rounds_before(round + 1);
  return parameter.as_stored(own_bucket_,
                             parallel_.store().layout().buckets()[parameter.bucket].offset);
}

void StateGatherer::finish() {
  run_rounds_before(buffers_ * rounds_per_buffer_);
  parallel_.store().clear_gradient();
}

void StateGatherer::run_rounds_before(std::size_t end) {
  const std::size_t buckets = parallel_.store().layout().buckets().size();
  for (; next_round_ < end; ++next_round_) {
    const at::Tensor& owned = state_.buffers.at(next_round_ / rounds_per_buffer_);
    const std::size_t first = next_round_ % rounds_per_buffer_ * writers_;
    for (int writer = 0; writer < writers_ && first + writer < buckets; ++writer) {
      const at::Tensor whole = parallel_.gather(owned, first + writer, writer);
      if (writer == parallel_.group().rank()) own_bucket_ = whole;
    }
  }
}

}  // namespace trainyard
