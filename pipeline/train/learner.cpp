#include "pipeline/train/learner.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "pipeline/checkpoint/checkpoint.h"
#include "pipeline/distributed/fully_sharded.h"
#include "pipeline/hardware/errors.h"
#include "pipeline/hardware/host.h"

namespace trainyard {

Learner::Learner(const Config& config, const models::ModelSpec& spec,
                 const models::Placement& placement, distributed::Group& group,
                 const MemoryPlanner& planner, const MemoryPlan& plan)
    : model(spec, placement, models::Purpose::kTraining, plan.shard_of(group.rank())),
      parallel(distributed::DataParallel::attach(group, model)),
      scalars(placement.device,
              /*scales_loss=*/placement.precision == at::kHalf),
      fp8(*parallel),
      optimizer(*parallel, scalars, config.optimizer),
      objective(planner.workload().holds_pairs()
                    ? dpo_objective(*config.dpo.beta, *config.train.batch_size, placement.device)
                    : next_token_objective()),
      stepper({model, *parallel, scalars, fp8, optimizer, *objective}, planner, plan) {}

TrainingState Learner::state() const {
  return {{model.store().master(), optimizer.first_moment(), optimizer.second_moment()},
          scalars.state(),
          fp8.amax()};
}

void Learner::load(const models::ModelFiles& checkpoint) {
  load_checkpoint(checkpoint, model, state());
  scalars.adopt_loaded_state();
  fp8.adopt_loaded_state();
}

Json Learner::validate(const data::Dataset& rows, std::int64_t about_tokens) const {
  return objective->validate(model, parallel->group(), {rows, scoring_tokens(), about_tokens});
}

std::int64_t Learner::scoring_tokens() const {
  constexpr std::int64_t kMostLogits = 1 << 28;  // they come on top of the graphs' memory
  return std::min(kMostLogits / model.spec().vocabulary, stepper.capacity().tokens);
}

std::unique_ptr<Learner> try_learner(const Config& config, const models::ModelSpec& spec,
                                     const models::Placement& placement, distributed::Group& group,
                                     const MemoryPlanner& planner, const MemoryPlan& plan) {
  const bool on_gpu = placement.device.is_cuda();
  const bool use_graphs = placement.backend == ops::Backend::kFused && *config.train.cuda_graphs;
  if (on_gpu) hardware::release_gpu_cache();
  distributed::FullyShardedDataParallel::connect(group, plan.shard_of(group.rank()));
  std::unique_ptr<Learner> learner;
  const bool has_state = hardware::within_memory(
      [&] { learner = std::make_unique<Learner>(config, spec, placement, group, planner, plan); });
  const bool fits = group.all(has_state) && (!on_gpu || learner->stepper.set_up(use_graphs));
  return fits ? std::move(learner) : nullptr;
}

std::unique_ptr<Learner> fit_learner(const Config& config, const models::ModelSpec& spec,
                                     const models::Placement& placement,
                                     const hardware::MemoryBudget& budget,
                                     distributed::Group& group, const data::RowSurvey& rows) {
  const MemoryPlanner planner(config, spec, placement, group.size(), budget, rows);
  for (MemoryPlan plan = planner.first();; plan = planner.after(plan, /*under_way=*/false)) {
    if (auto learner = try_learner(config, spec, placement, group, planner, plan)) {
      planner.warn_about(plan, config.train);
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
