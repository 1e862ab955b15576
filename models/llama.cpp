#include "models/llama.h"

#include <cmath>

#include "models/folder/config_fields.h"
#include "models/layers/decoder.h"
#include "models/ops/cross_entropy.h"
#include "models/parameter_table.h"

namespace trainyard::models {
namespace {

constexpr double kDeviation = 0.02;

Parameter matrix(const std::string& name, std::int64_t in, std::int64_t out,
                 double deviation = kDeviation) {
  return {name + ".weight", {out, in}, {0, deviation}};
}

layers::Decoder assemble(const ModelSpec& spec, ParameterTable& table) {
  const std::int64_t width = spec.width;
  const double branch_deviation = kDeviation / std::sqrt(2 * spec.layers);  // as in GPT-2
  const auto vocabulary = [&](const std::string& name) {
    return &table.add(matrix(name, width, spec.vocabulary), ops::kVocabularyMultiple);
  };
  const auto norm = [&](const std::string& name) {
    return layers::Norm{&table.add({name + ".weight", {width}, {1, 0}}), nullptr,
                        spec.norm_epsilon};
  };
  const auto linear = [&](std::vector<Parameter> parts) {
    return layers::Linear{&table.add(std::move(parts))};
  };

  layers::Decoder decoder;
  table.begin_bucket();
  decoder.token_embedding = vocabulary("model.embed_tokens");
  for (std::int64_t index = 0; index < spec.layers; ++index) {
    const std::string block = "model.layers." + std::to_string(index);
    table.begin_bucket();
    const layers::Attention attention{
        .norm = norm(block + ".input_layernorm"),
        .qkv = linear({matrix(block + ".self_attn.q_proj", width, spec.query_width()),
                       matrix(block + ".self_attn.k_proj", width, spec.kv_width()),
                       matrix(block + ".self_attn.v_proj", width, spec.kv_width())}),
        .out = linear(
            {matrix(block + ".self_attn.o_proj", spec.query_width(), width, branch_deviation)}),
        .counts = {spec.heads, spec.kv_heads}};
    const layers::FeedForward feed_forward{
        .norm = norm(block + ".post_attention_layernorm"),
        .up = linear({matrix(block + ".mlp.gate_proj", width, spec.ffn_width),
                      matrix(block + ".mlp.up_proj", width, spec.ffn_width)}),
        .down = linear({matrix(block + ".mlp.down_proj", spec.ffn_width, width, branch_deviation)}),
        .activation = layers::Activation::kSwiGlu};
    decoder.blocks.push_back(std::make_shared<layers::Block>(index, attention, feed_forward));
  }
  table.begin_bucket();
  decoder.last_norm = norm("model.norm");
  decoder.head = spec.tie_embeddings ? decoder.token_embedding : vocabulary("lm_head");
  return decoder;
}

nlohmann::json describe_rope(const ModelSpec& spec) {
  nlohmann::json rope{{"rope_type", "default"}, {"rope_theta", spec.rope_theta}};
  if (const std::optional<ops::RopeScaling>& scaling = spec.rope_scaling) {
    rope.update({{"rope_type", "llama3"},
                 {"factor", scaling->factor},
                 {"low_freq_factor", scaling->low},
                 {"high_freq_factor", scaling->high},
                 {"original_max_position_embeddings", scaling->original_context}});
  }
  return rope;
}

// RoPE goes in both places: transformers 4 reads the one and transformers 5 the other.
nlohmann::json write_config(const ModelSpec& spec) {
  nlohmann::json config{{"architectures", {"LlamaForCausalLM"}},
                        {"num_hidden_layers", spec.layers},
                        {"hidden_size", spec.width},
                        {"num_attention_heads", spec.heads},
                        {"num_key_value_heads", spec.kv_heads},
                        {"intermediate_size", spec.ffn_width},
                        {"max_position_embeddings", spec.positions()},
                        {"head_dim", spec.head_width()},
                        {"rms_norm_eps", spec.norm_epsilon},
                        {"hidden_act", "silu"},
                        {"rope_theta", spec.rope_theta},
                        {"rope_parameters", describe_rope(spec)}};
  if (spec.rope_scaling) (config["rope_scaling"] = describe_rope(spec)).erase("rope_theta");
  return config;
}

void read_rope(const ConfigFields& config, ModelSpec& spec) {
  const std::string rope = config.has("rope_scaling") ? "rope_scaling/" : "rope_parameters/";
  const std::string type = rope + (config.has(rope + "rope_type") ? "rope_type" : "type");
  config.require(type, {"default", "llama3"});
  config.require("partial_rotary_factor", {1});
  config.require(rope + "partial_rotary_factor", {1});
  config.require("rope_interleaved", {false});
  spec.rope_theta = config.positive(rope + "rope_theta", config.positive("rope_theta", 10000));
  const bool may_be_plain = !config.has(type) && !config.has("rope_scaling");
  if (may_be_plain || config.text(type) == "default") return;
  spec.rope_scaling = {config.positive(rope + "factor"), config.positive(rope + "low_freq_factor"),
                       config.positive(rope + "high_freq_factor"),
                       config.size(rope + "original_max_position_embeddings")};
  if (spec.rope_scaling->high <= spec.rope_scaling->low)
    config.refuse(rope + "high_freq_factor must be above low_freq_factor");
}

ModelSpec read_config(const ConfigFields& config) {
  const std::int64_t heads = config.size("num_attention_heads");
  config.require("hidden_act", {"silu"});
  config.require("attention_bias", {false});
  config.require("mlp_bias", {false});
  ModelSpec spec{.architecture = "llama",
                 .layers = config.size("num_hidden_layers"),
                 .width = config.size("hidden_size"),
                 .heads = heads,
                 .kv_heads = config.size("num_key_value_heads", heads),
                 .ffn_width = config.size("intermediate_size"),
                 .context = config.size("max_position_embeddings"),
                 .norm_epsilon = config.positive("rms_norm_eps", 1e-6)};
  const std::int64_t head_width = config.size("head_dim", spec.head_width());
  if (head_width * heads > 1 << 24) config.refuse("head_dim is too large for its heads");
  if (head_width != spec.head_width()) spec.own_head_width = head_width;
  read_rope(config, spec);
  return spec;
}

// Two thirds of GPT-2's, since there are three matrices; rounded up for the tensor cores.
std::int64_t default_ffn_width(std::int64_t width) {
  const std::int64_t multiple = width < 512 ? 32 : 256;
  return ((8 * width / 3) + multiple - 1) / multiple * multiple;
}

}  // namespace

Architecture llama() {
  return {.name = "llama",
          .presets = {{"tiny", 4, 128, 4, 2, 128},
                      {"small", 12, 768, 12, 4, 1024},
                      {"medium", 24, 1024, 16, 4, 1024},
                      {"large", 22, 2048, 32, 4, 2048}},
          .ties_embeddings = false,
          .groups_queries = true,
          .uses_rope = true,
          .gates_feed_forward = true,
          .name_prefix = "model.",
          .default_ffn_width = default_ffn_width,
          .assemble = assemble,
          .write_config = write_config,
          .read_config = read_config};
}

}  // namespace trainyard::models
