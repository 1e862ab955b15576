#include "pipeline/train/learner.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "pipeline/hardware/errors.h"
#include "pipeline/hardware/host.h"

namespace trainyard {
namespace {

models::ParameterTable& allocated(models::LanguageModel& model, const models::Placement& placement,
                                  models::Range owned) {
  model.allocate(placement, models::Purpose::kTraining, owned);
  return model.table();
}

void warn_if_lowered(const TrainSettings& train, const MemoryPlan& plan, int processes) {
  const std::optional<std::int64_t> given = *train.micro_batch_size;
  if (given && plan.micro_batch_size < std::min(*given, *train.batch_size / processes)) {
    spdlog::warn("train.micro_batch_size = {} does not fit; going on with the same batch, {}",
                 *given, plan.describe());
  }
}

}  // namespace

Learner::Learner(const Config& config, const models::ModelSpec& spec,
                 const models::Placement& placement, distributed::Group& group,
                 const MemoryPlanner& planner, const MemoryPlan& plan)
    : model(spec),
      parallel(group, model.table(), plan.shard),
      optimizer(allocated(model, placement, parallel.owned()), parallel, config.optimizer),
      stepper(model, optimizer, parallel, planner, plan) {}

std::int64_t Learner::scoring_rows() const {
  constexpr std::int64_t kMostLogits = 1 << 28;  // they come on top of the graphs' memory
  return std::clamp<std::int64_t>(kMostLogits / (model.spec().context * model.spec().vocabulary), 1,
                                  stepper.plan().micro_batch_size);
}

std::unique_ptr<Learner> try_learner(const Config& config, const models::ModelSpec& spec,
                                     const models::Placement& placement, distributed::Group& group,
                                     const MemoryPlanner& planner, const MemoryPlan& plan) {
  const bool on_gpu = placement.device.is_cuda();
  const bool use_graphs = placement.backend == ops::Backend::kFused && *config.train.cuda_graphs;
  if (on_gpu) hardware::release_gpu_cache();
  std::unique_ptr<Learner> learner;
  const bool has_state = hardware::within_memory(
      [&] { learner = std::make_unique<Learner>(config, spec, placement, group, planner, plan); });
  const bool fits = group.all(has_state) &&
                    (!on_gpu || learner->stepper.set_up(use_graphs, config.tunes_on_examples()));
  return fits ? std::move(learner) : nullptr;
}

std::unique_ptr<Learner> fit_learner(const Config& config, const models::ModelSpec& spec,
                                     const models::Placement& placement,
                                     const hardware::MemoryBudget& budget,
                                     distributed::Group& group) {
  const MemoryPlanner planner(config, spec, placement, group.size(), budget);
  for (MemoryPlan plan = planner.first();; plan = planner.after(plan, /*under_way=*/false)) {
    if (auto learner = try_learner(config, spec, placement, group, planner, plan)) {
      warn_if_lowered(config.train, plan, group.size());
      return learner;
    }
    spdlog::info("memory: there is no room for {}", plan.describe());
  }
}

double peak_bytes(const at::Device& device) {
  return device.is_cuda() ? static_cast<double>(hardware::peak_tensor_bytes())
                          : hardware::peak_resident_bytes();
}

}  // namespace trainyard
