#include "pipeline/checkpoint/background_writer.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <array>

#include "pipeline/hardware/host.h"
#include "pipeline/hardware/memory_budget.h"

namespace trainyard {
namespace {

constexpr std::array kBuffers{&TrainingState::weights, &TrainingState::first_moment,
                              &TrainingState::second_moment};

double bytes_of_copy(const models::ParameterStore& store) {
  return static_cast<double>(kBuffers.size() * store.layout().size() * sizeof(float));
}

// Shards can only be put together in a copy.
void require_room_for_copy(const models::ParameterStore& store) {
  const double available = hardware::available_host_bytes();
  if (bytes_of_copy(store) <= available) return;
  throw std::invalid_argument(fmt::format(
      "a checkpoint of a sharded run needs {:.1f} GiB of host memory on rank 0, but {:.1f} GiB are "
      "available; give the job more",
      bytes_of_copy(store) / hardware::kGiB, available / hardware::kGiB));
}

// Pinning holds a lock that the training thread needs, and is quick only for resident pages.
std::shared_ptr<void> pin(const at::Tensor& memory, int gpu_index) {
  hardware::make_resident({static_cast<std::byte*>(memory.data_ptr()), memory.nbytes()});
  return hardware::pin_host_memory(memory.data_ptr(), memory.nbytes(), gpu_index);
}

}  // namespace

BackgroundWriter::BackgroundWriter(distributed::DistributedDataParallel& parallel, bool prepare)
    : parallel_(parallel),
      group_(parallel.group()),
      copies_(parallel.sharded() ||
              bytes_of_copy(parallel.store()) <= hardware::available_host_bytes() / 2),
      finishes_when_abandoned_(group_.before_abandoning(
          [this](const distributed::Verdict&) { const std::scoped_lock finished(writing_); })) {
  if (prepare && copies_ && group_.leads()) {
    require_room_for_copy(parallel.store());
    under_way_ = std::async(std::launch::async, [this] { allocate(); });
  }
}

void BackgroundWriter::allocate() {
  const models::ParameterStore& store = parallel_.store();
  const at::Device device = store.placement().device;
  std::vector<std::future<std::shared_ptr<void>>> pinning;
  for (const auto buffer : kBuffers) {
    const at::Tensor& memory = copy_.*buffer = at::empty({store.layout().size()}, at::kFloat);
    if (device.is_cuda())
      pinning.push_back(std::async(std::launch::async, pin, memory, device.index()));
  }
  for (auto& pinned : pinning) pins_.push_back(pinned.get());
}

void BackgroundWriter::start(const TrainingState& state, Write write) {
  const distributed::Scope unhurried = group_.during(distributed::Activity::kUnhurried);
  wait();
  if (group_.leads() && !copies_) {
    const std::scoped_lock lock(writing_);
    write(state);
    return;
  }
  if (group_.leads() && !copy_.weights.defined()) allocate();
  for (const auto buffer : kBuffers) {
    parallel_.with_gathered(state.*buffer, [&](const at::Tensor& whole) {
      if (group_.leads()) (copy_.*buffer).copy_(whole);
    });
  }
  if (!group_.leads()) return;
  copy_.counters = state.counters.to(at::kCPU, at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  if (state.fp8_amax.defined()) copy_.fp8_amax = state.fp8_amax.cpu();
  under_way_ = std::async(std::launch::async, [this, write = std::move(write)] {
    const std::scoped_lock lock(writing_);
    write(copy_);
  });
}

void BackgroundWriter::check() {
  if (under_way_.valid() && under_way_.wait_for(Seconds(0)) == std::future_status::ready) wait();
}

void BackgroundWriter::wait() {
  const distributed::Scope unhurried = group_.during(distributed::Activity::kUnhurried);
  if (under_way_.valid()) under_way_.get();
}

}  // namespace trainyard
