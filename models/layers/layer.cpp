#include "models/layers/layer.h"

#include <cmath>
#include <numeric>

#include "data/storage/content_hash.h"
#include "models/layers/mup.h"
#include "models/ops/cross_entropy.h"

namespace trainyard::models {
namespace {

// torch::nn allows no dots in a name, so "q_proj.weight" goes into a plain submodule.
void register_nested(torch::nn::Module& module, const std::string& name, const at::Tensor& tensor) {
  const std::size_t dot = name.find('.');
  if (dot == std::string::npos) {
    module.register_parameter(name, tensor, tensor.requires_grad());
    return;
  }
  const std::string child = name.substr(0, dot);
  if (!module.named_children().contains(child))
    module.register_module(child, std::make_shared<torch::nn::Module>("Weights"));
  register_nested(*module.named_children()[child], name.substr(dot + 1), tensor);
}

}  // namespace

ops::Weight Layer::declare(const Scope& scope, std::vector<Parameter> parts,
                           std::int64_t row_multiple) {
  if (const auto* store = std::get_if<const ParameterStore*>(&scope.parameters)) {
    for (const Parameter& part : parts)
      register_nested(*this, part.name, (*store)->as_module_parameter(scope.prefix + part.name));
    return (*store)->weight(scope.prefix + parts.front().name);
  }
  const ModelSpec& spec = scope.spec;
  for (Parameter& part : parts) {
    part.name = scope.prefix + part.name;
    part.layer = scope.layer;
    apply_mup(spec, part);
    const auto frozen = spec.frozen_matrices.find(part.name);
    if (frozen != spec.frozen_matrices.end()) part.storage = frozen->second;
    part.trainable = frozen == spec.frozen_matrices.end() &&
                     (!spec.lora || part.role == ParameterRole::kAdapter ||
                      spec.lora->also_trained.contains(part.name));
  }
  std::get<ParameterLayout*>(scope.parameters)->add(std::move(parts), row_multiple);
  return {};
}

ops::Projection Layer::declare_projection(const Scope& scope, std::int64_t in, Outputs outputs,
                                          bool has_bias, double initial_divisor) {
  auto& [names, widths] = outputs;
  if (names.size() == 1) widths = {std::reduce(widths.begin(), widths.end())};
  TORCH_CHECK(names.size() == widths.size(), scope.prefix, names[0], " needs ", widths.size(),
              " names or one");
  std::vector<Parameter> weights;
  std::vector<Parameter> biases;
  for (std::size_t part = 0; part < names.size(); ++part) {
    weights.push_back({names[part] + ".weight",
                       {widths[part], in},
                       ParameterRole::kBlockMatrix,
                       {0, scope.spec.initial.matrices / initial_divisor},
                       scope.spec.names.matrices_are_transposed});
    biases.push_back({names[part] + ".bias", {widths[part]}, ParameterRole::kBias});
  }
  return {declare(scope, weights), has_bias ? declare(scope, biases) : ops::Weight{},
          declare_adapter(scope, in, outputs)};
}

// As in peft, A starts like the weight of an nn.Linear, and B as zeros.
ops::Adapter Layer::declare_adapter(const Scope& scope, std::int64_t in, const Outputs& outputs) {
  if (!scope.spec.lora) return {};
  const LoraSpec& lora = *scope.spec.lora;
  ops::Adapter adapter{.a = {}, .scale = lora.scale(), .dropout = {lora.dropout, {}, {}}};
  std::vector<Parameter> as;
  std::int64_t row = 0;
  for (std::size_t part = 0; part < outputs.names.size(); row += outputs.widths[part++]) {
    const std::string& name = outputs.names[part];
    if (!lora.matrices.contains(scope.prefix + name + ".weight")) continue;
    as.push_back({name + ".lora_A.weight",
                  {lora.rank, in},
                  ParameterRole::kAdapter,
                  {0, 1 / std::sqrt(3 * in), /*is_uniform=*/true}});
    const Parameter b{
        name + ".lora_B.weight", {outputs.widths[part], lora.rank}, ParameterRole::kAdapter};
    const auto site = static_cast<std::int64_t>(data::hash_to_number(scope.prefix + name) >> 33U);
    adapter.parts.push_back({row, declare(scope, {b}), site});
  }
  if (!as.empty()) adapter.a = declare(scope, as);
  return adapter;
}

ops::Projection Layer::declare_output_projection(const Scope& scope, std::int64_t in,
                                                 const std::string& name, bool has_bias) {
  // Each block adds two branches to the residual stream; their sum starts at one branch's size.
  return declare_projection(scope, in, {{name}, {scope.spec.width}}, has_bias,
                            std::sqrt(2 * scope.spec.layers));
}

ops::Weight Layer::declare_vocabulary(const Scope& scope, const std::string& name,
                                      ParameterRole role) {
  const ModelSpec& spec = scope.spec;
  const double deviation =
      role == ParameterRole::kHead ? spec.initial.matrices : spec.initial.embeddings;
  return declare(scope, {{name + ".weight", {spec.vocabulary, spec.width}, role, {0, deviation}}},
                 ops::kVocabularyMultiple);
}

}  // namespace trainyard::models
