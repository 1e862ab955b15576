#pragma once

#include <filesystem>
#include <memory>

#include "data/shards/token_stream.h"
#include "pipeline/evaluate/tasks/results.h"
#include "pipeline/hardware/machine.h"

namespace trainyard {

namespace models {
class LanguageModel;
}

// What the leader has found out, and all ranks need.
struct ScoringOrder {
  std::string model;
  std::string validation;  // a folder of shards; empty for none
  std::int64_t validation_context = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ScoringOrder, model, validation, validation_context)

struct Scores {
  Json metrics = Json::object();
  std::vector<tasks::TaskResult> tasks;
};

std::int64_t parameter_count(const models::ModelSpec& spec);

// A model folder, ready for scoring and generation.
struct LoadedModel {
  LoadedModel(const std::filesystem::path& folder, const hardware::Machine& machine,
              const Text& precision);

  // On the validation split and the config's tasks. All ranks call it.
  Scores score(const ScoringOrder& order, const Config& config, distributed::Group& group) const;

  std::filesystem::path folder;
  data::Tokenizer tokenizer;
  std::shared_ptr<const models::LanguageModel> model;
};

}  // namespace trainyard
