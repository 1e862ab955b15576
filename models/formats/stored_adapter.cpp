#include "models/formats/stored_adapter.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "data/text/regex.h"
#include "models/layers/language_model.h"

namespace trainyard::models {

StoredAdapter::StoredAdapter(const std::filesystem::path& folder, ModelSpec beneath)
    : config_(AdapterConfig::read(folder)),
      file_(folder / weight_files(folder).front()),
      spec_(std::move(beneath)) {
  name_tensors();
  adopt_embeddings();
  for (const auto& [name, key] : keys_) {
    const std::size_t suffix = name.find(".lora_");
    if (suffix == std::string::npos) {
      config_.lora.also_trained.insert(name);
    } else {
      config_.lora.matrices.insert(name.substr(0, suffix) + ".weight");
    }
  }
  if (lora().matrices.empty()) file_.refuse("holds no LoRA matrices; save the adapter again");
  spec_.lora = lora();
  check_tensors();
}

void StoredAdapter::name_tensors() {
  for (const std::string& key : file_.names()) {
    const std::string name = key.substr(key.starts_with(kPeftPrefix) ? kPeftPrefix.size() : 0);
    keys_[data::replace_all(name, ".base_layer.", ".")] = key;
  }
}

// peft trains a copy of each module in modules_to_save, which unties them unless it is told not to.
void StoredAdapter::adopt_embeddings() {
  const std::string embedding = spec_.embedding_name();
  const std::string head = spec_.head_name();
  if (spec_.tie_embeddings && config_.keeps_tying) {
    if (has(head)) keys_.try_emplace(embedding, keys_.extract(head).mapped());
  } else if (spec_.tie_embeddings && (has(embedding) || has(head))) {
    spec_.tie_embeddings = false;
    if (const auto kept = spec_.frozen_matrices.find(embedding);
        kept != spec_.frozen_matrices.end())
      spec_.frozen_matrices[head] = kept->second;
  }
  if (has(embedding) && (spec_.tie_embeddings || has(head))) {
    const std::vector<std::int64_t>& shape = file_.shape(keys_.at(embedding));
    if (shape.size() == 2 && shape[0] > 0 && shape[0] <= INT32_MAX) spec_.vocabulary = shape[0];
  }
}

void StoredAdapter::check_tensors() {
  const ParameterLayout layout = LanguageModel::layout_of(spec_);
  std::map<std::string, std::string> unclaimed = keys_;
  for (const Parameter& parameter : layout.parameters()) {
    if (unclaimed.erase(parameter.name) == 0) {
      if (parameter.role == ParameterRole::kAdapter)
        file_.refuse("has no tensor " + parameter.name);
      continue;
    }
    const std::string& key = keys_.at(parameter.name);
    if (file_.shape(key) != parameter.stored_shape()) {
      file_.refuse(
          fmt::format("{} has shape [{}], but its base and rank imply [{}]; check "
                      "base_model_name_or_path and r "
                      "in {}",
                      key, fmt::join(file_.shape(key), ", "),
                      fmt::join(parameter.stored_shape(), ", "), kAdapterConfigFile));
    }
    file_.expect(key, parameter.stored_shape());
    if (spec_.frozen_matrices.contains(parameter.name))
      spec_.frozen_matrices[parameter.name] = file_.type(key);
  }
  if (unclaimed.empty()) return;
  file_.refuse(fmt::format(
      "holds {}, for which its base has no place. LoRA is supported on the matrices in the blocks, "
      "and not on embeddings or the head; peft's merge_and_unload makes a whole model of any "
      "adapter",
      unclaimed.begin()->second));
}

void StoredAdapter::read_into(const Parameter& parameter, const at::Tensor& destination) const {
  file_.read_into(keys_.at(parameter.name),
                  parameter.stored_transposed ? destination.t() : destination);
}

void StoredAdapter::merge_into(const std::string& matrix, const at::Tensor& values) const {
  if (!lora().matrices.contains(matrix)) return;
  const auto read = [&](const char* suffix) {
    const std::string& key = keys_.at(matrix.substr(0, matrix.rfind('.')) + suffix);
    at::Tensor factor = values.new_empty(file_.shape(key));
    file_.read_into(key, factor);
    return factor;
  };
  values.addmm_(read(".lora_B.weight"), read(".lora_A.weight"), 1, lora().scale());
}

}  // namespace trainyard::models
