#pragma once

#include "models/families/config_fields.h"
#include "models/layers/model_spec.h"

// RoPE in config.json. transformers 5 keeps all of it in rope_parameters; transformers 4 has
// rope_theta, rope_scaling and partial_rotary_factor at the top. Both are read, and both written.
namespace trainyard::models {

constexpr const char* kOriginalContext = "original_max_position_embeddings";

// Where a family has its RoPE, if not in the usual places.
struct RopeKeys {
  std::string parameters = "rope_parameters";
  std::string theta = "rope_theta";
  std::string scaling = "rope_scaling";  // empty if there is no such key
  bool may_be_partial = false;
};

ops::RopeSpec read_rope(const ConfigFields& config, const ModelShape& shape,
                        const RopeKeys& keys = {});
void write_rope(const ops::RopeSpec& rope, const ModelShape& shape, nlohmann::json& config,
                const RopeKeys& keys = {});

}  // namespace trainyard::models
