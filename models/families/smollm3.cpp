// SmolLM3: Llama in which some blocks, by default every fourth, have no RoPE.
#include "models/families/shared_options.h"

namespace trainyard::models {
namespace {

// Despite the name of no_rope_layers, a 1 in it marks a layer that has RoPE.
std::vector<bool> layers_with_rope(const ConfigFields& config, std::int64_t layers) {
  if (config.has("no_rope_layers")) return config.flags_by_layer("no_rope_layers", layers, 1, 0);
  const std::int64_t interval = config.size("no_rope_layer_interval", 4);
  std::vector<bool> has_rope(layers);
  for (std::int64_t layer = 0; layer < layers; ++layer)
    has_rope[layer] = (layer + 1) % interval != 0;
  return has_rope;
}

void read(const ConfigFields& config, ModelSpec& spec) {
  read_llama_options(config, spec);
  read_attention_bias(config, spec);
  read_mlp_bias(config, spec);
  const std::vector<bool> has_rope = layers_with_rope(config, spec.layers);
  for (std::int64_t layer = 0; layer < spec.layers; ++layer) {
    if (!has_rope[layer]) spec.blocks[layer].attention.rope.reset();
  }
  const std::int64_t window = window_in_use(config);
  read_layer_types(config, spec, window,
                   [&](std::int64_t layer) { return window > 0 && !has_rope[layer]; });
}

void write(const ModelSpec& spec, nlohmann::json& config) {
  write_llama_options(spec, config);
  write_attention_bias(spec, config);
  write_mlp_bias(spec, config);
  for (const BlockSpec& block : spec.blocks)
    config["no_rope_layers"].push_back(block.attention.rope ? 1 : 0);
  write_layer_types(spec, config);
  config["use_sliding_window"] = !sliding_window(spec).is_null();
}

}  // namespace

Family smollm3() {
  return {
      .model_type = "smollm3",
      .model_class = "SmolLM3ForCausalLM",
      .defaults = {{"num_key_value_heads", 4}, {"rope_theta", 2e6}, {"tie_word_embeddings", true}},
      .read = read,
      .write = write,
      .gguf = {.architecture = "smollm3",
               .interleaves_rope = true,
               .has_own_head_width = true,
               .period_without_rope = 4}};
}

}  // namespace trainyard::models
