#pragma once

#include <filesystem>
#include <memory>

#include "data/tokenizer/tokenizer.h"
#include "pipeline/distributed/machine.h"

namespace trainyard {

namespace models {
class LanguageModel;
}

std::int64_t parameter_count(const models::ModelSpec& spec);

// A model folder, ready for scoring and generation.
struct LoadedModel {
  LoadedModel(const std::filesystem::path& folder, const distributed::Machine& machine,
              const Text& precision);

  std::filesystem::path folder;
  data::Tokenizer tokenizer;
  std::shared_ptr<const models::LanguageModel> model;
};

}  // namespace trainyard
