#pragma once

#include <functional>

#include "models/families/family.h"
#include "models/families/rope_options.h"

// The options of config.json that several families have in common.
namespace trainyard::models {

// hidden_act, and one RoPE for all blocks. Biases and windows are left to the functions below.
void read_llama_options(const ConfigFields& config, ModelSpec& spec, const RopeKeys& keys = {});
// It takes the RoPE of the first block that has one.
void write_llama_options(const ModelSpec& spec, nlohmann::json& config, const RopeKeys& keys = {});

// attention_bias: on Q, K, V and the output.
void read_attention_bias(const ConfigFields& config, ModelSpec& spec);
void write_attention_bias(const ModelSpec& spec, nlohmann::json& config);

// mlp_bias: on gate, up and down.
void read_mlp_bias(const ConfigFields& config, ModelSpec& spec);
void write_mlp_bias(const ModelSpec& spec, nlohmann::json& config);

// sliding_window if use_sliding_window is set, else 0.
std::int64_t window_in_use(const ConfigFields& config);
// Gives `window` to the blocks that layer_types marks as sliding, or without that key to those for
// which `slides_by_default` holds. A window of 0 is then refused.
void read_layer_types(const ConfigFields& config, ModelSpec& spec, std::int64_t window,
                      const std::function<bool(std::int64_t layer)>& slides_by_default);
// layer_types and sliding_window.
void write_layer_types(const ModelSpec& spec, nlohmann::json& config);
// The window of the blocks that have one; null if none has.
nlohmann::json sliding_window(const ModelSpec& spec);

// Qwen's: with use_sliding_window, the blocks from max_window_layers on slide.
void read_qwen_windows(const ConfigFields& config, ModelSpec& spec);
void write_qwen_windows(const ModelSpec& spec, nlohmann::json& config);

}  // namespace trainyard::models
