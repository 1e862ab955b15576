#include "pipeline/model_source/loaded_model.h"

#include "models/formats/model_folder.h"
#include "pipeline/model_source/pretrained.h"

namespace trainyard {

std::int64_t parameter_count(const models::ModelSpec& spec) {
  return models::LanguageModel::layout_of(spec).count();
}

LoadedModel::LoadedModel(const std::filesystem::path& folder, const distributed::Machine& machine,
                         const Text& precision)
    : folder(folder), tokenizer(data::Tokenizer::load(folder)) {
  spec_for_tokenizer(folder, tokenizer);
  model = models::load_for_inference(folder, machine.placement(machine.precision(precision)));
}

}  // namespace trainyard
