#include "models/layers/freezing.h"

#include <fmt/format.h>

#include "models/layers/language_model.h"

namespace trainyard::models {
namespace {

// Parameters by their module's name.
using Modules = std::multimap<std::string, std::string>;

std::string module_of(const std::string& parameter) {
  return parameter.substr(0, parameter.rfind('.'));
}

Modules modules_with(const ModelSpec& spec, std::initializer_list<ParameterRole> roles) {
  const ParameterLayout layout = LanguageModel::layout_of(spec);
  Modules modules;
  for (const Parameter& parameter : layout.parameters()) {
    const std::string module = module_of(parameter.name);
    const ParameterRole of_module = parameter.role == ParameterRole::kBias
                                        ? layout.parameter(module + ".weight").role
                                        : parameter.role;
    const bool is_bias_of_matrix =
        of_module == ParameterRole::kBlockMatrix && of_module != parameter.role;
    if (std::ranges::count(roles, of_module) > 0 && !is_bias_of_matrix)
      modules.emplace(module, parameter.name);
  }
  return modules;
}

std::set<std::string> select(const Modules& modules, const std::vector<std::string>& names,
                             const char* kind) {
  std::set<std::string> selected;
  for (const std::string& name : names) {
    std::set<std::string> known;
    bool found = false;
    for (const auto& [module, parameter] : modules) {
      known.insert(module.substr(module.rfind('.') + 1));
      if (!("." + module).ends_with("." + name)) continue;
      selected.insert(parameter);
      found = true;
    }
    if (!found) {
      throw std::invalid_argument(fmt::format("\"{}\" is none of this model's {}, which are {}",
                                              name, kind, fmt::join(known, ", ")));
    }
  }
  return selected;
}

}  // namespace

std::set<std::string> adapted_matrices(const ModelSpec& spec,
                                       const std::vector<std::string>& names) {
  const Modules modules = modules_with(spec, {ParameterRole::kBlockMatrix});
  const bool is_all =
      names.empty() || names == std::vector<std::string>{"all-linear"};  // as in peft
  if (!is_all) return select(modules, names, "matrices in the blocks");
  std::set<std::string> all;
  for (const auto& [module, parameter] : modules) all.insert(parameter);
  return all;
}

std::set<std::string> also_trained(const ModelSpec& spec, const std::vector<std::string>& names) {
  using enum ParameterRole;
  Modules modules = modules_with(spec, {kEmbedding, kHead, kNorm});
  modules.emplace(TensorNames().token_embedding, spec.embedding_name());  // also for GPT-2
  if (spec.tie_embeddings) modules.emplace(spec.names.head, spec.embedding_name());
  return select(modules, names, "embeddings, head and norms");
}

bool is_quantized(const ModelSpec& spec) {
  return std::ranges::any_of(spec.frozen_matrices,
                             [](const auto& matrix) { return is_quantized(matrix.second); });
}

void quantize_blocks(ModelSpec& spec) {
  if (is_quantized(spec)) return;
  for (const std::string& name : adapted_matrices(spec, {}))
    spec.frozen_matrices[name] = Storage::kNf4;
}

void freeze_matrices(ModelSpec& spec, Storage type) {
  for (const std::string& name : adapted_matrices(spec, {})) spec.frozen_matrices[name] = type;
  spec.frozen_matrices[spec.embedding_name()] = type;
  if (!spec.tie_embeddings) spec.frozen_matrices[spec.head_name()] = type;
}

}  // namespace trainyard::models
