#include "models/families/shared_options.h"

#include <algorithm>

namespace trainyard::models {
namespace {

constexpr const char* kSliding = "sliding_attention";
constexpr const char* kFull = "full_attention";

bool slides(const BlockSpec& block) { return block.attention.window > 0; }

}  // namespace

void read_llama_options(const ConfigFields& config, ModelSpec& spec, const RopeKeys& keys) {
  config.require("hidden_act", {"silu"});
  const ops::RopeSpec rope = read_rope(config, spec, keys);
  for (BlockSpec& block : spec.blocks) block.attention.rope = rope;
}

void write_llama_options(const ModelSpec& spec, nlohmann::json& config, const RopeKeys& keys) {
  config["hidden_act"] = "silu";
  for (const BlockSpec& block : spec.blocks) {
    if (!block.attention.rope) continue;
    write_rope(*block.attention.rope, spec, config, keys);
    return;
  }
}

void read_attention_bias(const ConfigFields& config, ModelSpec& spec) {
  const bool has_bias = config.flag("attention_bias", false);
  for (BlockSpec& block : spec.blocks)
    block.attention.qkv_bias = block.attention.output_bias = has_bias;
}

void write_attention_bias(const ModelSpec& spec, nlohmann::json& config) {
  config["attention_bias"] = spec.blocks.front().attention.qkv_bias;
}

void read_mlp_bias(const ConfigFields& config, ModelSpec& spec) {
  for (BlockSpec& block : spec.blocks) block.mlp.bias = config.flag("mlp_bias", false);
}

void write_mlp_bias(const ModelSpec& spec, nlohmann::json& config) {
  config["mlp_bias"] = spec.blocks.front().mlp.bias;
}

std::int64_t window_in_use(const ConfigFields& config) {
  return config.flag("use_sliding_window", false) ? config.size("sliding_window", 0) : 0;
}

void read_layer_types(const ConfigFields& config, ModelSpec& spec, std::int64_t window,
                      const std::function<bool(std::int64_t layer)>& slides_by_default) {
  const std::vector<bool> listed =
      config.has("layer_types") ? config.flags_by_layer("layer_types", spec.layers, kSliding, kFull)
                                : std::vector<bool>();
  for (std::int64_t layer = 0; layer < spec.layers; ++layer) {
    if (!(listed.empty() ? slides_by_default(layer) : listed[layer])) continue;
    if (window == 0)
      config.refuse("layer_types has sliding layers, but no sliding_window is in use");
    spec.blocks[layer].attention.window = window;
  }
}

void write_layer_types(const ModelSpec& spec, nlohmann::json& config) {
  config["sliding_window"] = sliding_window(spec);
  for (const BlockSpec& block : spec.blocks)
    config["layer_types"].push_back(slides(block) ? kSliding : kFull);
}

nlohmann::json sliding_window(const ModelSpec& spec) {
  const auto first = std::ranges::find_if(spec.blocks, slides);
  return first == spec.blocks.end() ? nlohmann::json() : nlohmann::json(first->attention.window);
}

void read_qwen_windows(const ConfigFields& config, ModelSpec& spec) {
  const std::int64_t window = window_in_use(config);
  const std::int64_t first = config.count("max_window_layers", 28);
  read_layer_types(config, spec, window,
                   [&](std::int64_t layer) { return window > 0 && layer >= first; });
}

void write_qwen_windows(const ModelSpec& spec, nlohmann::json& config) {
  write_layer_types(spec, config);
  config["use_sliding_window"] = std::ranges::any_of(spec.blocks, slides);
  config["max_window_layers"] = std::ranges::find_if(spec.blocks, slides) - spec.blocks.begin();
}

}  // namespace trainyard::models
