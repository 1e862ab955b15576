#pragma once

#include <nlohmann/json.hpp>

#include "models/families/config_fields.h"
#include "models/layers/model_spec.h"

namespace trainyard::models {

// A value of model.size.
struct Preset {
  std::string_view size;
  std::int64_t layers;
  std::int64_t width;
  std::int64_t heads;
  std::int64_t kv_heads;
  std::int64_t context;
};

// What config.json calls the fields of a ModelShape.
struct ShapeKeys {
  std::string layers = "num_hidden_layers";
  std::string width = "hidden_size";
  std::string heads = "num_attention_heads";
  std::string kv_heads = "num_key_value_heads";  // empty if the family has no choice of it
  std::string head_width = "head_dim";           // likewise
  std::string ffn_width = "intermediate_size";
  bool needs_ffn_width = true;  // else config.json may leave it to default_ffn_width
  std::string positions = "max_position_embeddings";
  std::string norm_epsilon = "rms_norm_eps";
};

// What llama.cpp's graph for a family does, and which of its options that graph has.
struct GgufForm {
  std::string architecture;
  bool interleaves_rope = false;
  bool has_own_head_width = false;
  bool has_all_biases = false;  // else only those of Q, K and V
  bool has_long_rope = false;
  bool has_windows = false;
  bool needs_head = false;  // also where it is tied
  std::int64_t period_without_rope = 0;
};

inline GgufForm llama_in_gguf() {
  return {.architecture = "llama",
          .interleaves_rope = true,
          .has_own_head_width = true,
          .has_all_biases = true,
          .has_long_rope = true};
}

// Two thirds of GPT-2's, since there are three matrices; rounded up for the tensor cores.
constexpr std::int64_t gated_ffn_width(std::int64_t width) {
  const std::int64_t multiple = width < 512 ? 32 : 256;
  return ((8 * width / 3) + multiple - 1) / multiple * multiple;
}

// One model_type of transformers, as its differences from Llama.
struct Family {
  std::string model_type;  // also the value of model.architecture
  std::string model_class;
  // What transformers' config class assumes for a key that config.json lacks, where that is not the
  // fallback of the code that reads it. A new model takes only tie_word_embeddings from here.
  nlohmann::json defaults = nlohmann::json::object();

  // Gets a spec with its shape and a default BlockSpec for each layer, and sets the rest. For a new
  // model, `config` holds only rope_theta, and sliding_window if the user has set that.
  void (*read)(const ConfigFields& config, ModelSpec& spec);
  // Gets a config with the shape, and adds what `read` reads.
  void (*write)(const ModelSpec& spec, nlohmann::json& config);
  GgufForm gguf;

  std::string warning_for_new_models;
  bool overflows_fp16 = false;  // with its published weights
  ShapeKeys keys = {};
  std::vector<Preset> presets = {{"tiny", 4, 128, 4, 2, 128},
                                 {"small", 12, 768, 12, 4, 1024},
                                 {"medium", 24, 1024, 16, 4, 1024},
                                 {"large", 22, 2048, 32, 4, 2048}};
  std::int64_t (*default_ffn_width)(std::int64_t width) = gated_ffn_width;

  [[nodiscard]] bool ties_embeddings() const {
    return defaults.value("tie_word_embeddings", false);
  }
};

}  // namespace trainyard::models
