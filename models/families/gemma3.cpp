// Gemma 3 without its vision tower: four zero-centered norms a block, QK norms, GeGLU, and five
// blocks with a sliding window to each global one, with a RoPE for each kind.
#include <cmath>

#include "models/families/shared_options.h"

namespace trainyard::models {
namespace {

RopeKeys rope_keys(const BlockSpec& block) {
  if (block.attention.window == 0) return {.parameters = "rope_parameters/full_attention"};
  return {"rope_parameters/sliding_attention", "rope_local_base_freq", /*scaling=*/""};
}

void read(const ConfigFields& config, ModelSpec& spec) {
  config.require("hidden_activation", {"gelu_pytorch_tanh"});
  config.require("use_bidirectional_attention", {false});
  config.forbid("attn_logit_softcapping");
  config.forbid("final_logit_softcapping");
  read_attention_bias(config, spec);
  const std::int64_t period = config.size("sliding_window_pattern", 6);
  read_layer_types(config, spec, config.size("sliding_window", 512),
                   [&](std::int64_t layer) { return (layer + 1) % period != 0; });
  for (BlockSpec& block : spec.blocks) {
    block.norm = NormKind::kZeroCenteredRms;
    block.norm_place = NormPlace::kBeforeAndAfter;
    block.attention.qk_norm = QkNorm::kPerHead;
    block.attention.scale = 1 / std::sqrt(config.size("query_pre_attn_scalar", spec.head_width()));
    block.attention.rope = read_rope(config, spec, rope_keys(block));
    block.mlp.activation = ops::Activation::kGeGlu;
  }
  spec.embedding_scale = std::sqrt(spec.width);
  spec.names.norm_after_attention = "post_attention_layernorm";
  spec.names.norm_before_mlp = "pre_feedforward_layernorm";
  spec.names.norm_after_mlp = "post_feedforward_layernorm";
}

void write(const ModelSpec& spec, nlohmann::json& config) {
  config["hidden_activation"] = "gelu_pytorch_tanh";
  config["query_pre_attn_scalar"] =
      std::llround(std::pow(spec.blocks.front().attention.scale.value(), -2));
  write_attention_bias(spec, config);
  write_layer_types(spec, config);
  if (config["sliding_window"].is_null()) config.erase("sliding_window");  // transformers needs one
  // Older transformers read this in place of layer_types.
  const auto global = std::ranges::find(
      spec.blocks, 0, [](const BlockSpec& block) { return block.attention.window; });
  config["sliding_window_pattern"] = global - spec.blocks.begin() + 1;
  for (const BlockSpec& block : spec.blocks)
    write_rope(block.attention.rope.value(), spec, config, rope_keys(block));
}

}  // namespace

Family gemma3() {
  return {.model_type = "gemma3_text",
          .model_class = "Gemma3ForCausalLM",
          .defaults = {{"tie_word_embeddings", true},
                       {"num_key_value_heads", 4},
                       {"head_dim", 256},
                       {"query_pre_attn_scalar", 256},
                       {"sliding_window", 4096},
                       {"rope_theta", 1e6}},
          .read = read,
          .write = write,
          .gguf = {.architecture = "gemma3", .has_own_head_width = true, .has_windows = true},
          .overflows_fp16 = true};
}

}  // namespace trainyard::models
