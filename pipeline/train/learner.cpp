#include "pipeline/train/learner.h"

#include <algorithm>

#include "pipeline/train/memory_plan.h"

namespace trainyard {
namespace {

models::ParameterTable& allocated(models::LanguageModel& model,
                                  const models::Placement& placement) {
  check_state_fits(model, placement);
  model.allocate(placement, models::Purpose::kTraining);
  return model.table();
}

std::int64_t micro_batch_size_for(const models::LanguageModel& model, const TrainSettings& train) {
  const std::optional<std::int64_t> given = *train.micro_batch_size;
  return given ? std::min(*given, *train.batch_size)
               : choose_micro_batch_size(model, *train.batch_size);
}

}  // namespace

Learner::Learner(const Config& config, const models::ModelSpec& spec,
                 const models::Placement& placement)
    : model(spec),
      optimizer(allocated(model, placement), config.optimizer),
      micro_batch_size(micro_batch_size_for(model, config.train)),
      uses_graphs(placement.backend == ops::Backend::kFused && *config.train.cuda_graphs),
      stepper(model, optimizer, micro_batch_size, uses_graphs) {}

}  // namespace trainyard
