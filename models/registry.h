#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/model_spec.h"

namespace trainyard::layers {
struct Decoder;
}

namespace trainyard::models {

class ParameterTable;
class ConfigFields;

struct Preset {
  std::string_view size;
  std::int64_t layers;
  std::int64_t width;
  std::int64_t heads;
  std::int64_t kv_heads;
  std::int64_t context;
};

struct Architecture {
  std::string_view name;  // also Hugging Face's model_type
  std::vector<Preset> presets;
  bool ties_embeddings;  // by default
  bool groups_queries;
  bool uses_rope;
  bool gates_feed_forward;
  std::string_view name_prefix;  // which files saved from the headless model lack

  std::int64_t (*default_ffn_width)(std::int64_t width);
  layers::Decoder (*assemble)(const ModelSpec& spec, ParameterTable& table);
  nlohmann::json (*write_config)(const ModelSpec& spec);
  ModelSpec (*read_config)(const ConfigFields& config);
};

const std::vector<Architecture>& architectures();
std::vector<std::string> architecture_names();
// Null if there is none of that name.
const Architecture* find_architecture(std::string_view name);
const Architecture& architecture_of(const ModelSpec& spec);

struct ShapeProblem {
  std::string field;  // of ModelSpec: the one to change
  std::string message;
};

// Why these sizes make no model, if they do not.
std::optional<ShapeProblem> find_shape_problem(const ModelSpec& spec);

}  // namespace trainyard::models
