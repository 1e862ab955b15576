#include "models/formats/model_weights.h"

#include <ATen/ATen.h>

#include "models/layers/freezing.h"

namespace trainyard::models {

ModelWeights::ModelWeights(const ModelFiles& files)
    : base_(files.base), stored_{base_.spec(), base_.spec()} {
  ModelSpec& merged = stored_.merged;

  for (const std::filesystem::path& folder : files.adapters) {
    const StoredAdapter& adapter = adapters_.emplace_back(folder, merged);
    merged = stored_.apart = adapter.spec();
    stored_.wants_nf4 = adapter.wants_nf4();
    quantizes_.push_back(adapter.wants_nf4() && !is_quantized(merged));
    merged.lora.reset();
    const bool changes_all = adapter.wants_nf4() || is_quantized(merged);
    stored_.merges_into_nf4 |= changes_all;
    for (const std::string& name :
         changes_all ? adapted_matrices(merged, {}) : adapter.lora().matrices)
      merged.frozen_matrices[name] = Storage::kFloat32;
  }
}

void ModelWeights::read_after(std::size_t count, std::size_t merged, Parameter parameter,
                              const at::Tensor& values) const {
  const ModelSpec& spec = count == 0 ? base_.spec() : adapters_[count - 1].spec();
  if (spec.tie_embeddings && parameter.role == ParameterRole::kHead)
    parameter.name = spec.embedding_name();
  if (count == 0) {
    base_.read_into(parameter, values);
    return;
  }
  const StoredAdapter& adapter = adapters_[count - 1];
  if (adapter.has(parameter.name)) {
    adapter.read_into(parameter, values);
  } else {
    read_after(count - 1, merged, parameter, values);
  }
  if (count > merged || parameter.role != ParameterRole::kBlockMatrix) return;
  if (quantizes_[count - 1]) {
    const ops::Nf4 quantized = ops::Nf4::zeros(parameter.shape, true, values.device());
    quantized.quantize(values);
    values.copy_(quantized.dequantized());
  }
  adapter.merge_into(parameter.name, values);
}

void ModelWeights::read_into(const ModelSpec& spec, const Parameter& parameter,
                             const ops::StoredRows& destination) const {
  const std::size_t count = adapters_.size();
  const bool continues = stored_.continues_in(spec);
  const std::size_t merged = count - (continues ? 1 : 0);
  const ModelSpec& source = continues ? stored_.apart : stored_.merged;

  if (const auto* quantized = std::get_if<ops::Nf4>(&destination)) {
    const Storage stored = source.frozen_matrices.at(parameter.name);
    if (is_quantized(stored)) {
      base_.read_into(parameter, destination);
      return;
    }
    const at::Tensor values = quantized->levels.new_empty(parameter.shape, type_of(stored));
    read_after(count, merged, parameter, values);
    quantized->quantize(values);
    return;
  }
  const auto& values = std::get<at::Tensor>(destination);
  const bool needs_fp32 = merged > 0 && parameter.role == ParameterRole::kBlockMatrix;
  const at::Tensor wide = needs_fp32 ? values.to(at::kFloat) : values;
  read_after(count, merged, parameter, wide);
  if (!wide.is_same(values)) values.copy_(wide);
  // So that another alpha leaves the adapter's function as it was.
  if (parameter.name.ends_with(".lora_B.weight"))
    values.mul_(adapters_.back().lora().alpha / spec.lora.value().alpha);
}

StoredModel inspect_model(const ModelFiles& files) { return ModelWeights(files).stored(); }

}  // namespace trainyard::models
