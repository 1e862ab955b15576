#pragma once

#include <optional>

#include "models/families/registry.h"

// From a config.json or a config's [model] table to a ModelSpec, and back.
namespace trainyard::models {

// Its context is all the positions that the model has. Refuses what no family here can compute.
ModelSpec read_spec(ConfigFields config);
// All of config.json but BOS, EOS and the type of the weights.
nlohmann::json write_spec(const ModelSpec& spec);

struct NewModelOptions {
  double rope_theta = 10000;
  std::optional<std::int64_t> sliding_window;
};

// For a shape without a problem.
ModelSpec new_spec(const ModelShape& shape, const NewModelOptions& options = {});

struct ShapeProblem {
  std::string setting;  // under [model]: the one to change
  std::string message;
};

// Why these settings make no model, if they do not.
std::optional<ShapeProblem> find_problem(const ModelShape& shape, const NewModelOptions& options);

}  // namespace trainyard::models
