#include "pipeline/stages/loaded_model.h"

#include <fmt/format.h>

#include <stdexcept>

#include "models/folder/model_folder.h"
#include "pipeline/stages/model_lookup.h"

namespace trainyard {

LoadedModel::LoadedModel(const std::filesystem::path& folder, const hardware::Machine& machine,
                         const Text& precision)
    : tokenizer(tokenizer_of_model(folder)),
      model(models::load_for_inference(folder, machine.placement(machine.precision(precision)))) {
  if (tokenizer.size() > model->spec().vocabulary) {
    throw std::invalid_argument(
        fmt::format("{}: the tokenizer has {} tokens, but the model only {}; they "
                    "do not belong together",
                    shown(folder), tokenizer.size(), model->spec().vocabulary));
  }
}

}  // namespace trainyard
