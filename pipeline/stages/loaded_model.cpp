#include "pipeline/stages/loaded_model.h"

#include <fmt/format.h>

#include <stdexcept>

#include "models/folder/model_folder.h"
#include "pipeline/evaluate/scoring.h"
#include "pipeline/stages/model_lookup.h"

namespace trainyard {

LoadedModel::LoadedModel(const std::filesystem::path& folder, const hardware::Machine& machine,
                         const Text& precision)
    : folder(folder),
      tokenizer(tokenizer_of_model(folder)),
      model(models::load_for_inference(folder, machine.placement(machine.precision(precision)))) {
  if (tokenizer.size() > model->spec().vocabulary) {
    throw std::invalid_argument(
        fmt::format("{}: the tokenizer has {} tokens, but the model only {}; they "
                    "do not belong together",
                    shown(folder), tokenizer.size(), model->spec().vocabulary));
  }
}

Json LoadedModel::score(const data::TokenStream& validation, distributed::Group& group) const {
  const std::int64_t tokens_at_once = model->table().placement().device.is_cuda() ? 16384 : 2048;
  const std::int64_t rows = std::max<std::int64_t>(1, tokens_at_once / model->spec().context);
  return score_stream(*model, validation, rows, group).metrics("validation");
}

}  // namespace trainyard
