#pragma once

#include <filesystem>
#include <memory>

#include "data/shards/token_stream.h"
#include "data/tokenizer/tokenizer.h"
#include "pipeline/hardware/machine.h"

namespace trainyard {

namespace models {
class LanguageModel;
}

// A model folder, ready for scoring and generation.
struct LoadedModel {
  LoadedModel(const std::filesystem::path& folder, const hardware::Machine& machine,
              const Text& precision);

  // The validation.* metrics. All ranks call it.
  Json score(const data::TokenStream& validation, distributed::Group& group) const;

  std::filesystem::path folder;
  data::Tokenizer tokenizer;
  std::shared_ptr<const models::LanguageModel> model;
};

}  // namespace trainyard
