#pragma once

#include "pipeline/evaluate/tasks/results.h"
#include "pipeline/model_source/loaded_model.h"

namespace trainyard {

// What rank 0 has found out, and all ranks need.
struct ScoringRequest {
  models::ModelFiles model;
  std::string validation;  // a folder of shards; empty for none
  std::int64_t validation_context = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ScoringRequest, model, validation, validation_context)

struct Scores {
  Json metrics = Json::object();  // of the validation split
  std::vector<tasks::TaskResult> tasks;
};

// On the validation split and the config's tasks. All ranks call it.
Scores score_model(const LoadedModel& loaded, const ScoringRequest& request, const Config& config,
                   distributed::Group& group);

}  // namespace trainyard
