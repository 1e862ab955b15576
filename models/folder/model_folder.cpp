#include "models/folder/model_folder.h"

#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "models/folder/config_fields.h"
#include "models/folder/safetensors.h"
#include "models/registry.h"

namespace trainyard::models {
namespace {

constexpr std::int64_t kMostLayers = 4096;

// Files saved from the headless model lack the prefix, and tied weights go by either name.
std::string stored_name(const SafetensorsReader& file, const LanguageModel& model,
                        const Parameter& parameter) {
  const std::string_view prefix = architecture_of(model.spec()).name_prefix;
  std::vector<std::string> names{parameter.name};
  if (parameter.name.starts_with(prefix)) names.push_back(parameter.name.substr(prefix.size()));
  if (model.spec().tie_embeddings && parameter.offset == 0) names.emplace_back("lm_head.weight");
  const auto found =
      std::ranges::find_if(names, [&](const auto& name) { return file.contains(name); });
  return found == names.end() ? parameter.name : *found;
}

void read_from(SafetensorsReader& file, LanguageModel& model) {
  ParameterTable& table = model.table();
  for (const Parameter& parameter : table.parameters()) {
    const at::Tensor place = table.place_of(parameter);
    file.read_into(stored_name(file, model, parameter),
                   parameter.stored_transposed ? place.t() : place);
  }
  table.refresh_working_copy();
}

}  // namespace

void write_model_folder(const std::filesystem::path& folder, const LanguageModel& model,
                        const at::Tensor& weights, std::int32_t end_of_text) {
  const ModelSpec& spec = model.spec();
  nlohmann::json config = architecture_of(spec).write_config(spec);
  config.update({{"model_type", spec.architecture},
                 {"vocab_size", spec.vocabulary},
                 {"tie_word_embeddings", spec.tie_embeddings},
                 {"bos_token_id", end_of_text},
                 {"eos_token_id", end_of_text},
                 {"dtype", "float32"}});
  const std::filesystem::path config_file = folder / "config.json";
  if (!(std::ofstream(config_file) << config.dump(2) << '\n' << std::flush)) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + config_file.string());
  }

  NamedTensors tensors;
  for (const Parameter& parameter : model.table().parameters()) {
    tensors.emplace_back(parameter.name, parameter.as_stored(weights));
  }
  write_safetensors(folder / kWeightsFile, tensors);
}

ModelSpec read_model_spec(const std::filesystem::path& folder) {
  const ConfigFields config(folder / "config.json");
  const Architecture* architecture = find_architecture(config.text("model_type"));
  if (architecture == nullptr) {
    config.refuse(fmt::format("the model type \"{}\" is not one of {}", config.text("model_type"),
                              fmt::join(architecture_names(), ", ")));
  }
  ModelSpec spec = architecture->read_config(config);
  spec.vocabulary = config.size("vocab_size");
  spec.tie_embeddings = config.flag("tie_word_embeddings", architecture->ties_embeddings);
  if (spec.layers > kMostLayers) config.refuse(fmt::format("has over {} layers", kMostLayers));
  if (const auto problem = find_shape_problem(spec)) config.refuse(problem->message);
  return spec;
}

void read_weights(const std::filesystem::path& folder, LanguageModel& model) {
  SafetensorsReader file(folder / kWeightsFile);
  read_from(file, model);
}

std::unique_ptr<LanguageModel> load_for_inference(const std::filesystem::path& folder,
                                                  const Placement& placement) {
  auto model = std::make_unique<LanguageModel>(read_model_spec(folder));
  SafetensorsReader file(folder / kWeightsFile);
  // Before any allocation, so that a wrong config.json cannot ask for more than the file holds.
  for (const Parameter& parameter : model->table().parameters()) {
    std::vector<std::int64_t> shape = parameter.shape;
    if (parameter.stored_transposed) std::ranges::reverse(shape);
    file.expect(stored_name(file, *model, parameter), shape);
  }
  model->allocate(placement, Purpose::kInference);
  read_from(file, *model);
  return model;
}

}  // namespace trainyard::models
