#include "pipeline/checkpoint/state_writer.h"

#include <ATen/ATen.h>

#include "pipeline/checkpoint/state_gatherer.h"
#include "pipeline/config/value_types.h"
#include "pipeline/hardware/host.h"
#include "pipeline/hardware/pinning.h"

namespace trainyard {
namespace {

// peft reads only one file, and an adapter is small.
int writers_for(const models::LanguageModel& model) {
  const models::Shard& shard = model.store().shard();
  if (!shard.of_weights || model.spec().lora) return 1;
  return std::min(shard.count, static_cast<int>(model.layout().buckets().size()));
}

bool has_room_for_copy(const models::ParameterLayout& layout) {
  return static_cast<double>(layout.size() * 3 * sizeof(float)) <=
         hardware::available_host_bytes() / 2;
}

}  // namespace

StateWriter::StateWriter(distributed::DataParallel& parallel, const models::LanguageModel& model,
                         bool prepare)
    : parallel_(parallel),
      group_(parallel.group()),
      model_(model),
      writers_(writers_for(model)),
      copies_(writers_ == 1 && !model.store().shard().offloaded &&
              group_.all(!group_.leads() || has_room_for_copy(model.layout()))),
      finishes_when_abandoned_(group_.before_abandoning(
          [this](const distributed::Verdict&) { const std::scoped_lock finished(writing_); })) {
  if (prepare && copies_ && group_.leads())
    under_way_ = std::async(std::launch::async, [this] { allocate(); });
}

void StateWriter::allocate() {
  for (at::Tensor& buffer : copy_.buffers) buffer = at::empty({model_.layout().size()}, at::kFloat);
  if (model_.placement().device.is_cuda())
    pins_ = hardware::clear_and_pin(copy_.buffers, model_.placement().device);
}

void StateWriter::start(const TrainingState& state, int folders, Save save) {
  const distributed::Scope unhurried = group_.during(distributed::Activity::kUnhurried);
  wait();
  if (copies_) {
    copy_to_leader(state);
    if (!group_.leads()) return;
    under_way_ = std::async(std::launch::async, [this, save = std::move(save)] {
      const std::scoped_lock lock(writing_);
      save(std::bind_front(&StateWriter::write_copy, this));
    });
  } else if (group_.leads()) {
    // A write that needs the other ranks could not be finished without them.
    std::unique_lock lock(writing_, std::defer_lock);
    if (group_.size() == 1) lock.lock();
    save([&](const std::filesystem::path& folder) { return write_together(state, folder); });
  } else {
    for (int folder = 0; folder < folders; ++folder) write_together(state, {});
  }
}

void StateWriter::copy_to_leader(const TrainingState& state) {
  if (group_.leads() && !copy_.buffers[0].defined()) allocate();
  const std::vector<models::Range>& buckets = model_.layout().buckets();
  for (std::size_t buffer = 0; buffer < state.buffers.size(); ++buffer) {
    for (std::size_t bucket = 0; bucket < buckets.size(); ++bucket) {
      const at::Tensor whole = parallel_.gather(state.buffers.at(buffer), bucket, /*root=*/0);
      if (group_.leads()) buckets[bucket].of(copy_.buffers.at(buffer)).copy_(whole);
    }
  }
  model_.store().clear_gradient();
  copy_.counters = state.counters.to(at::kCPU, at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  if (state.fp8_amax.defined()) copy_.fp8_amax = state.fp8_amax.cpu();
}

nlohmann::json StateWriter::write_copy(const std::filesystem::path& folder) const {
  return write_tensors(folder, model_, copy_,
                       [&](TrainingState::Buffer buffer, const models::Parameter& parameter) {
                         return parameter.as_stored(copy_.buffers.at(buffer));
                       });
}

nlohmann::json StateWriter::write_together(const TrainingState& state,
                                           const std::filesystem::path& folder) {
  const std::string shared = group_.broadcast(folder.string());
  StateGatherer gatherer(parallel_, state, state.buffers.size(), writers_);
  nlohmann::json checksums = nlohmann::json::object();
  if (group_.rank() < writers_) {
    checksums =
        write_tensors(shared, model_, state, std::bind_front(&StateGatherer::values_of, &gatherer),
                      {group_.rank(), writers_});
  }
  gatherer.finish();
  for (const nlohmann::json& of_rank : group_.gather(checksums)) checksums.update(of_rank);
  return checksums;
}

void StateWriter::check() {
  if (under_way_.valid() && under_way_.wait_for(Seconds(0)) == std::future_status::ready) wait();
}

void StateWriter::wait() {
  const distributed::Scope unhurried = group_.during(distributed::Activity::kUnhurried);
  if (under_way_.valid()) under_way_.get();
}

}  // namespace trainyard
