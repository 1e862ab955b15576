#pragma once

#include <torch/nn/module.h>

#include <variant>

#include "models/layers/model_spec.h"
#include "models/ops/linear.h"
#include "models/parameters/store.h"

namespace trainyard::models {

// Where in the model a module is being built. The modules are built twice by the same code: first
// on a layout, which records their parameters, and then on the store made from it, which gives them
// their tensors.
struct Scope {
  const ModelSpec& spec;
  std::variant<ParameterLayout*, const ParameterStore*> parameters;
  std::string prefix;                 // of the names, as in "model.layers.0."
  std::optional<std::int64_t> layer;  // inside a block

  [[nodiscard]] const BlockSpec& block() const {
    return spec.blocks.at(layer.value_or(spec.layers - 1));
  }
  [[nodiscard]] Scope child(const std::string& name) const {
    return {spec, parameters, prefix + name + ".", layer};
  }
};

// A torch::nn::Module whose parameters are views of the store's flat buffers.
class Layer : public torch::nn::Module {
 protected:
  // The rows of some nn.Linear modules that read the same input.
  struct Outputs {
    std::vector<std::string> names;  // a single one takes all the widths
    std::vector<std::int64_t> widths;
  };

  template <class Child, class... Arguments>
  std::shared_ptr<Child> add(const Scope& scope, const std::string& name, Arguments... arguments) {
    return register_module(name, std::make_shared<Child>(scope.child(name), arguments...));
  }

  // Registers the parts, whose names are relative to this module, and returns them as one stack.
  ops::Weight declare(const Scope& scope, std::vector<Parameter> parts,
                      std::int64_t row_multiple = 1);
  // A block's linear layers, which run as one GEMM.
  ops::Projection declare_projection(const Scope& scope, std::int64_t in, Outputs outputs,
                                     bool has_bias, double initial_divisor = 1);
  // The one that ends a branch, and so writes to the residual stream.
  ops::Projection declare_output_projection(const Scope& scope, std::int64_t in,
                                            const std::string& name, bool has_bias);
  // A [vocabulary, width] matrix, padded in memory.
  ops::Weight declare_vocabulary(const Scope& scope, const std::string& name, ParameterRole role);

 private:
  // For those of the layers that the spec adapts.
  ops::Adapter declare_adapter(const Scope& scope, std::int64_t in, const Outputs& outputs);
};

}  // namespace trainyard::models
