#include "models/formats/model_folder.h"

#include <ATen/ATen.h>

#include <array>

#include "data/storage/stored_json.h"
#include "models/families/specs.h"
#include "models/formats/model_weights.h"

namespace trainyard::models {
namespace {

namespace fs = std::filesystem;

void write_config(const fs::path& folder, const ModelSpec& spec, const SpecialIds& special,
                  Storage type) {
  using Json = nlohmann::json;
  constexpr std::array kTorchTypes{"float32", "bfloat16", "float16"};  // in the order of Storage
  Json config = write_spec(spec);
  config.update(
      {{"bos_token_id", special.begin},
       {"eos_token_id", special.ends.size() == 1 ? Json(special.ends[0]) : Json(special.ends)},
       {"dtype", kTorchTypes.at(static_cast<std::size_t>(type))}});
  data::write_atomically(folder / kConfigFile, data::to_json_text(config));
}

NamedTensors trainable_tensors(const LanguageModel& model, const at::Tensor& weights,
                               std::string_view prefix = "") {
  NamedTensors tensors;
  for (const Parameter& parameter : model.layout().parameters()) {
    if (parameter.trainable)
      tensors.emplace_back(std::string(prefix) + parameter.name, parameter.as_stored(weights));
  }
  return tensors;
}

// New tokens start at the mean of the old ones, where they change the model's predictions least.
void read_grown(const ModelWeights& weights, const ModelSpec& spec, const Parameter& parameter,
                const at::Tensor& rows) {
  weights.read_into(spec, parameter, rows.slice(0, 0, weights.stored().merged.vocabulary));
  rows.narrow(0, spec.first_new_token, spec.new_tokens)
      .copy_(rows.slice(0, 0, spec.first_new_token).mean(0, /*keepdim=*/true, at::kFloat));
}

void read_into(const ModelWeights& weights, LanguageModel& model, std::uint64_t seed) {
  const at::NoGradGuard no_gradients;
  ParameterStore& store = model.store();
  const ModelSpec& spec = model.spec();
  const bool continues = weights.stored().continues_in(spec);
  for (const Parameter& parameter : model.layout().parameters()) {
    if (spec.new_tokens > 0 &&
        (parameter.name == spec.embedding_name() || parameter.role == ParameterRole::kHead)) {
      read_grown(weights, spec, parameter, std::get<at::Tensor>(store.values_of(parameter)));
    } else if (continues || parameter.role != ParameterRole::kAdapter) {
      weights.read_into(spec, parameter, store.values_of(parameter));
    }
  }
  if (!continues) store.initialize_adapters(seed);
  store.refresh_working_copy();
}

}  // namespace

void write_model_folder(const fs::path& folder, const LanguageModel& model,
                        const at::Tensor& weights, const SpecialIds& special, Storage type) {
  write_config(folder, model.spec(), special, type);
  write_safetensors(folder / kWeightsFile, trainable_tensors(model, weights), type);
}

void write_adapter_folder(const fs::path& folder, const LanguageModel& model,
                          const at::Tensor& weights, const AdapterBase& base, Storage type) {
  const ModelSpec& spec = model.spec();
  write_adapter_config(folder, spec, base);
  NamedTensors tensors = trainable_tensors(model, weights, kPeftPrefix);
  // With both copies, a peft that does not know ensure_weight_tying gives the same logits.
  if (const Parameter& embedding = model.layout().parameter(spec.embedding_name());
      spec.tie_embeddings && embedding.trainable)
    tensors.emplace_back(std::string(kPeftPrefix) + spec.head_name(), embedding.in(weights));
  write_safetensors(folder / kAdapterWeightsFile, tensors, type);
}

void write_merged_folder(const fs::path& folder, const ModelFiles& files, const SpecialIds& special,
                         Storage type) {
  const ModelWeights weights(files);
  const ModelSpec& spec = weights.stored().merged;
  const ParameterLayout layout = LanguageModel::layout_of(spec);
  std::vector<LazyTensor> tensors;
  for (const Parameter& parameter : layout.parameters()) {
    tensors.push_back({parameter.name, parameter.stored_shape(), [&] {
                         const at::Tensor values = at::empty(parameter.shape, type_of(type));
                         weights.read_into(spec, parameter, values);
                         return parameter.stored_transposed ? values.t() : values;
                       }});
  }
  write_config(folder, spec, special, type);
  write_safetensors(folder / kWeightsFile, tensors, type);
}

void read_weights(const ModelFiles& files, LanguageModel& model, std::uint64_t seed) {
  read_into(ModelWeights(files), model, seed);
}

std::unique_ptr<LanguageModel> load_for_inference(const ModelFiles& files,
                                                  const Placement& placement) {
  const ModelWeights weights(files);
  auto model = std::make_unique<LanguageModel>(weights.stored().for_inference(), placement,
                                               Purpose::kInference);
  read_into(weights, *model, 0);
  return model;
}

}  // namespace trainyard::models
