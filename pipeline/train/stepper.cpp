#include "pipeline/train/stepper.h"

#include <ATen/ATen.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>

#include "pipeline/hardware/gpu.h"

namespace trainyard {

static_assert(data::kNoTarget == ops::kMasked);

Stepper::Replayable::Replayable(std::function<void()> work, bool use_graph)
    : work_(std::move(work)), wants_graph_(use_graph) {}

void Stepper::Replayable::operator()() {
  if (std::exchange(warm_, true) && std::exchange(wants_graph_, false)) {
    work_ = hardware::capture_graph(work_);
  }
  work_();
}

Stepper::Stepper(models::LanguageModel& model, Optimizer& optimizer, std::int64_t micro_batch_size,
                 bool use_graphs)
    : model_(model),
      optimizer_(optimizer),
      micro_batch_(at::empty({2, micro_batch_size, model.spec().context},
                             at::dtype(at::kInt).device(model.table().placement().device))),
      accumulate_([this] { accumulate(); }, use_graphs),
      update_([this] { optimizer_.update(); }, use_graphs) {}

void Stepper::submit(const data::Batch& batch, double learning_rate) {
  const std::int64_t targets = batch.target_count();
  optimizer_.begin_step({.learning_rate = static_cast<float>(learning_rate),
                         .targets = static_cast<float>(std::max<std::int64_t>(targets, 1))});
  for (std::int64_t first = 0; first < batch.rows; first += micro_batch_.size(1)) {
    stage_rows(batch, first);
    accumulate_();
  }
  update_();

  Pending& pending = pending_.emplace_back();
  pending.result = {learning_rate, batch.rows, targets, {}};
  pending.state_on_host =
      optimizer_.state().to(at::kCPU, at::kFloat, /*non_blocking=*/true, /*copy=*/true);
  if (micro_batch_.is_cuda()) {
    pending.copied.emplace(at::kCUDA).record(
        c10::impl::VirtualGuardImpl(at::kCUDA).getStream(micro_batch_.device()));
  }
}

// Rows past the batch's end are masked, so that every micro-batch has the graph's shape.
void Stepper::stage_rows(const data::Batch& batch, std::int64_t first) {
  TORCH_CHECK(batch.length == micro_batch_.size(2), "a batch's rows must fill the context");
  const std::int64_t capacity = micro_batch_.size(1) * batch.length;
  const std::int64_t begin = first * batch.length;
  const std::int64_t count = std::min(capacity, std::ssize(batch.inputs) - begin);
  const at::Tensor on_host =
      at::empty(micro_batch_.sizes(), at::dtype(at::kInt).pinned_memory(micro_batch_.is_cuda()));
  auto* inputs = on_host.data_ptr<data::Token>();
  auto* targets = inputs + capacity;
  std::fill(std::copy_n(batch.inputs.begin() + begin, count, inputs), targets, 0);
  std::fill(std::copy_n(batch.targets.begin() + begin, count, targets), targets + capacity,
            data::kNoTarget);
  micro_batch_.copy_(on_host, /*non_blocking=*/true);
}

void Stepper::accumulate() {
  optimizer_.add_losses(
      model_.accumulate_gradients(micro_batch_[0], micro_batch_[1], optimizer_.gradient_scale()));
}

std::optional<StepResult> Stepper::finish_beyond(std::size_t in_flight) {
  // A CPU's steps are done when they are submitted.
  if (pending_.empty() || (micro_batch_.is_cuda() && pending_.size() <= in_flight))
    return std::nullopt;
  Pending oldest = std::move(pending_.front());
  pending_.pop_front();
  if (oldest.copied) oldest.copied->synchronize();
  oldest.result.state = ops::from_tensor<ops::StepState>(oldest.state_on_host);
  return oldest.result;
}

}  // namespace trainyard
