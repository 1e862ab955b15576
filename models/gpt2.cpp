#include "models/gpt2.h"

#include <cmath>

#include "models/folder/config_fields.h"
#include "models/layers/decoder.h"
#include "models/ops/cross_entropy.h"
#include "models/parameter_table.h"

namespace trainyard::models {
namespace {

constexpr double kDeviation = 0.02;

layers::Decoder assemble(const ModelSpec& spec, ParameterTable& table) {
  const std::int64_t width = spec.width;
  // Each block adds two branches to the residual stream; their sum starts at one branch's size.
  const double branch_deviation = kDeviation / std::sqrt(2 * spec.layers);
  const auto vocabulary = [&](const std::string& name) {
    return &table.add({name, {spec.vocabulary, width}, {0, kDeviation}}, ops::kVocabularyMultiple);
  };
  const auto norm = [&](const std::string& name) {
    return layers::Norm{&table.add({name + ".weight", {width}, {1, 0}}),
                        &table.add({name + ".bias", {width}, {}}), spec.norm_epsilon};
  };
  const auto linear = [&](const std::string& name, std::int64_t in, std::int64_t out,
                          double deviation) {
    return layers::Linear{
        &table.add({name + ".weight", {out, in}, {0, deviation}, /*stored_transposed=*/true}),
        &table.add({name + ".bias", {out}, {}})};
  };

  layers::Decoder decoder;
  table.begin_bucket();
  decoder.token_embedding = vocabulary("transformer.wte.weight");
  decoder.position_embedding =
      &table.add({"transformer.wpe.weight", {spec.positions(), width}, {0, kDeviation}});
  for (std::int64_t index = 0; index < spec.layers; ++index) {
    const std::string block = "transformer.h." + std::to_string(index);
    table.begin_bucket();
    const layers::Attention attention{
        .norm = norm(block + ".ln_1"),
        .qkv = linear(block + ".attn.c_attn", width, 3 * width, kDeviation),
        .out = linear(block + ".attn.c_proj", width, width, branch_deviation),
        .counts = {spec.heads, spec.heads}};
    const layers::FeedForward feed_forward{
        .norm = norm(block + ".ln_2"),
        .up = linear(block + ".mlp.c_fc", width, spec.ffn_width, kDeviation),
        .down = linear(block + ".mlp.c_proj", spec.ffn_width, width, branch_deviation),
        .activation = layers::Activation::kGelu};
    decoder.blocks.push_back(std::make_shared<layers::Block>(index, attention, feed_forward));
  }
  table.begin_bucket();
  decoder.last_norm = norm("transformer.ln_f");
  decoder.head = spec.tie_embeddings ? decoder.token_embedding : vocabulary("lm_head.weight");
  return decoder;
}

nlohmann::json write_config(const ModelSpec& spec) {
  return {{"architectures", {"GPT2LMHeadModel"}},
          {"n_layer", spec.layers},
          {"n_embd", spec.width},
          {"n_head", spec.heads},
          {"n_inner", spec.ffn_width},
          {"n_positions", spec.positions()},
          {"layer_norm_epsilon", spec.norm_epsilon},
          {"activation_function", "gelu_new"},
          {"attn_pdrop", 0.0},
          {"embd_pdrop", 0.0},
          {"resid_pdrop", 0.0}};
}

ModelSpec read_config(const ConfigFields& config) {
  config.require("activation_function", {"gelu_new", "gelu_pytorch_tanh"});
  config.require("scale_attn_weights", {true});
  config.require("scale_attn_by_inverse_layer_idx", {false});
  config.require("add_cross_attention", {false});
  const std::int64_t width = config.size("n_embd");
  return {.architecture = "gpt2",
          .layers = config.size("n_layer"),
          .width = width,
          .heads = config.size("n_head"),
          .kv_heads = config.size("n_head"),
          .ffn_width = config.size("n_inner", 4 * width),
          .context = config.size("n_positions"),
          .norm_epsilon = config.positive("layer_norm_epsilon", 1e-5)};
}

}  // namespace

Architecture gpt2() {
  return {.name = "gpt2",
          .presets = {{"tiny", 4, 128, 4, 4, 128},
                      {"small", 12, 768, 12, 12, 1024},
                      {"medium", 24, 1024, 16, 16, 1024},
                      {"large", 36, 1280, 20, 20, 1024}},
          .ties_embeddings = true,
          .groups_queries = false,
          .uses_rope = false,
          .gates_feed_forward = false,
          .name_prefix = "transformer.",
          .default_ffn_width = [](std::int64_t width) { return 4 * width; },
          .assemble = assemble,
          .write_config = write_config,
          .read_config = read_config};
}

}  // namespace trainyard::models
