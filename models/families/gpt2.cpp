// GPT-2: LayerNorm, learned positions, biases everywhere, and an MLP without a gate.
#include "models/families/family.h"

namespace trainyard::models {
namespace {

void read(const ConfigFields& config, ModelSpec& spec) {
  config.require("activation_function", {"gelu_new", "gelu_pytorch_tanh"});
  config.require("scale_attn_weights", {true});
  config.require("scale_attn_by_inverse_layer_idx", {false});
  config.require("add_cross_attention", {false});
  spec.learns_positions = true;
  std::ranges::fill(spec.blocks, BlockSpec{.norm = NormKind::kLayer,
                                           .attention = {.qkv_bias = true, .output_bias = true},
                                           .mlp = {ops::Activation::kGelu, /*bias=*/true}});
  spec.names = {.decoder = "transformer",
                .token_embedding = "wte",
                .position_embedding = "wpe",
                .blocks = "h",
                .last_norm = "ln_f",
                .norm_before_attention = "ln_1",
                .norm_before_mlp = "ln_2",
                .attention = "attn",
                .qkv = {"c_attn"},
                .attention_output = "c_proj",
                .up = {"c_fc"},
                .down = "c_proj",
                .matrices_are_transposed = true};
}

void write(const ModelSpec& /*spec*/, nlohmann::json& config) {
  config.update({{"activation_function", "gelu_new"},
                 {"attn_pdrop", 0.0},
                 {"embd_pdrop", 0.0},
                 {"resid_pdrop", 0.0}});
}

}  // namespace

Family gpt2() {
  return {.model_type = "gpt2",
          .model_class = "GPT2LMHeadModel",
          .defaults = {{"tie_word_embeddings", true}, {"layer_norm_epsilon", 1e-5}},
          .read = read,
          .write = write,
          .gguf = {.architecture = "gpt2", .has_all_biases = true},
          .keys = {.layers = "n_layer",
                   .width = "n_embd",
                   .heads = "n_head",
                   .kv_heads = "",
                   .head_width = "",
                   .ffn_width = "n_inner",
                   .needs_ffn_width = false,
                   .positions = "n_positions",
                   .norm_epsilon = "layer_norm_epsilon"},
          .presets = {{"tiny", 4, 128, 4, 4, 128},
                      {"small", 12, 768, 12, 12, 1024},
                      {"medium", 24, 1024, 16, 16, 1024},
                      {"large", 36, 1280, 20, 20, 1024}},
          .default_ffn_width = [](std::int64_t width) { return 4 * width; }};
}

}  // namespace trainyard::models
