#include "models/formats/model_folder.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <array>

#include "data/storage/stored_json.h"
#include "models/families/specs.h"
#include "models/formats/model_weights.h"
#include "models/parameters/initial_values.h"

namespace trainyard::models {
namespace {

namespace fs = std::filesystem;

void write_index(const fs::path& folder, const ParameterLayout& layout, Storage type, int parts) {
  nlohmann::json index{
      {"metadata", {{"total_size", layout.trainable_count() * at::elementSize(type_of(type))}}}};
  for (FilePart part{0, parts}; part.index < parts; ++part.index) {
    for (const Parameter& parameter : layout.parameters()) {
      if (part.holds(parameter)) index["weight_map"][parameter.name] = part.file_name("model");
    }
  }
  data::write_atomically(folder / kWeightsIndexFile, data::to_json_text(index));
}

// New tokens start at the mean of the old ones, where they change the model's predictions least.
void read_grown(const ModelWeights& weights, const ModelSpec& spec, const Parameter& parameter,
                const at::Tensor& rows) {
  weights.read_into(spec, parameter, rows.slice(0, 0, weights.stored().merged.vocabulary));
  rows.narrow(0, spec.first_new_token, spec.new_tokens)
      .copy_(rows.slice(0, 0, spec.first_new_token).mean(0, /*keepdim=*/true, at::kFloat));
}

void read_into(const ModelWeights& weights, LanguageModel& model, std::uint64_t seed) {
  const ModelSpec& spec = model.spec();
  const bool continues = weights.stored().continues_in(spec);
  model.store().fill([&](const Parameter& parameter, const ops::StoredRows& destination) {
    if (spec.new_tokens > 0 &&
        (parameter.name == spec.embedding_name() || parameter.role == ParameterRole::kHead)) {
      read_grown(weights, spec, parameter, std::get<at::Tensor>(destination));
    } else if (continues || parameter.role != ParameterRole::kAdapter) {
      weights.read_into(spec, parameter, destination);
    } else {
      initialize(parameter, destination, seed);
    }
  });
}

}  // namespace

std::string FilePart::file_name(std::string_view stem) const {
  return count == 1 ? fmt::format("{}.safetensors", stem)
                    : fmt::format("{}-{:05}-of-{:05}.safetensors", stem, index + 1, count);
}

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

std::string write_weights(const fs::path& folder, const LanguageModel& model,
                          const ValuesOf& values_of, Storage type, FilePart part) {
  const ModelSpec& spec = model.spec();
  const std::string prefix(spec.lora ? kPeftPrefix : "");
  std::vector<LazyTensor> tensors;
  for (const Parameter& parameter : model.layout().parameters()) {
    if (!part.holds(parameter)) continue;
    const auto values = [&] { return values_of(parameter); };
    tensors.push_back({prefix + parameter.name, parameter.stored_shape(), values});
    // With both copies, a peft that does not know ensure_weight_tying gives the same logits.
    if (spec.lora && spec.tie_embeddings && parameter.name == spec.embedding_name())
      tensors.push_back({prefix + spec.head_name(), parameter.shape, values});
  }
  const std::string name = spec.lora ? kAdapterWeightsFile : part.file_name("model");
  write_safetensors(folder / name, tensors, type);
  if (part.count > 1 && part.index == 0) write_index(folder, model.layout(), type, part.count);
  return name;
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
                                                  const Placement& placement, Shard shard) {
  const ModelWeights weights(files);
  auto model = std::make_unique<LanguageModel>(weights.stored().for_inference(), placement,
                                               Purpose::kInference, shard);
  read_into(weights, *model, 0);
  return model;
}

}  // namespace trainyard::models
