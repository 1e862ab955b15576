#include "models/families/specs.h"

#include <fmt/format.h>

#include "models/families/shared_options.h"

namespace trainyard::models {
namespace {

ModelShape read_shape(const ConfigFields& config, const Family& family) {
  constexpr std::int64_t kMostLayers = 4096;
  constexpr std::int64_t kWidestQueries = 1 << 24;
  const ShapeKeys& keys = family.keys;
  const auto size_if_known = [&](const std::string& key, std::int64_t fallback) {
    return key.empty() ? fallback : config.size(key, fallback);
  };
  ModelShape shape{.architecture = family.model_type,
                   .layers = config.size(keys.layers),
                   .width = config.size(keys.width),
                   .heads = config.size(keys.heads),
                   .context = config.size(keys.positions),
                   .vocabulary = config.size("vocab_size"),
                   .tie_embeddings = config.flag("tie_word_embeddings", family.ties_embeddings()),
                   .norm_epsilon = config.positive(keys.norm_epsilon, 1e-6)};
  shape.kv_heads = size_if_known(keys.kv_heads, shape.heads);
  shape.ffn_width = keys.needs_ffn_width
                        ? config.size(keys.ffn_width)
                        : config.size(keys.ffn_width, family.default_ffn_width(shape.width));
  shape.own_head_width = size_if_known(keys.head_width, 0);
  if (shape.layers > kMostLayers) config.refuse(fmt::format("has over {} layers", kMostLayers));
  if (shape.query_width() > kWidestQueries)
    config.refuse(keys.head_width + " is too large for its heads");
  return shape;
}

// Which tensors are quantized shows in the files.
void check_quantization(const ConfigFields& config) {
  if (!config.has("quantization_config")) return;
  const std::string type = "quantization_config/bnb_4bit_quant_type";
  if (config.flag("quantization_config/load_in_4bit", false) && config.has(type) &&
      config.text(type) == "nf4")
    return;
  config.refuse(
      "of all that quantization_config can describe, only bitsandbytes' 4-bit NF4 is supported; "
      "use the model that this one was made from");
}

ModelSpec complete(const ModelShape& shape, const ConfigFields& config) {
  ModelSpec spec{shape, std::vector<BlockSpec>(shape.layers)};
  family_of(shape).read(config, spec);
  return spec;
}

std::optional<ShapeProblem> find_head_problem(const ModelShape& shape) {
  const ShapeKeys& keys = family_of(shape).keys;
  if (shape.width % shape.heads != 0) {
    return {{"heads",
             fmt::format("{} heads do not divide the width of {}; choose a head count that does",
                         shape.heads, shape.width)}};
  }
  if (keys.kv_heads.empty() && shape.kv_heads != shape.heads) {
    return {{"kv_heads", fmt::format("{} has no grouped-query attention; remove kv_heads or use "
                                     "the llama architecture",
                                     shape.architecture)}};
  }
  if (keys.head_width.empty() && shape.query_width() != shape.width) {
    return {{"head_width", fmt::format("the heads of {} divide the width between them; remove "
                                       "head_width or use the llama architecture",
                                       shape.architecture)}};
  }
  if (shape.heads % shape.kv_heads != 0) {
    return {{"kv_heads",
             fmt::format("{} key-value heads do not divide the {} heads; choose a count that does",
                         shape.kv_heads, shape.heads)}};
  }
  return std::nullopt;
}

std::optional<ShapeProblem> find_rope_problem(const ModelSpec& spec) {
  for (const BlockSpec& block : spec.blocks) {
    if (!block.attention.rope) continue;
    const std::int64_t turned = block.attention.rope->rotary_width(spec.head_width());
    if (turned > 0 && turned % 2 == 0) continue;
    if (spec.own_head_width > 0 || turned != spec.head_width()) {
      return {{"head_width", fmt::format("RoPE turns pairs, but would turn {} values of each head; "
                                         "change the heads' width",
                                         turned)}};
    }
    return {{"heads", fmt::format("RoPE turns pairs, but width {} over {} heads gives an odd {}; "
                                  "change the width or the heads",
                                  spec.width, spec.heads, turned)}};
  }
  return std::nullopt;
}

}  // namespace

ModelSpec read_spec(ConfigFields config) {
  const Family* family = find_family(config.text("model_type"));
  if (family == nullptr) {
    config.refuse(fmt::format("the model type \"{}\" is not one of {}", config.text("model_type"),
                              fmt::join(model_types(), ", ")));
  }
  check_quantization(config);
  config.require("is_causal", {true});
  config.forbid("per_layer_config");
  config.add_defaults(family->defaults);
  const ModelShape shape = read_shape(config, *family);
  if (const auto problem = find_head_problem(shape)) config.refuse(problem->message);
  ModelSpec spec = complete(shape, config);
  spec.padding_token = config.index("pad_token_id", spec.vocabulary);
  if (const auto problem = find_rope_problem(spec)) config.refuse(problem->message);
  return spec;
}

nlohmann::json write_spec(const ModelSpec& spec) {
  const Family& family = family_of(spec);
  const ShapeKeys& keys = family.keys;
  nlohmann::json config{
      {"model_type", family.model_type},  {"architectures", {family.model_class}},
      {"vocab_size", spec.vocabulary},    {"tie_word_embeddings", spec.tie_embeddings},
      {keys.layers, spec.layers},         {keys.width, spec.width},
      {keys.heads, spec.heads},           {keys.ffn_width, spec.ffn_width},
      {keys.positions, spec.positions()}, {keys.norm_epsilon, spec.norm_epsilon}};
  // Null is written too, since some families' defaults lie past a small vocabulary.
  config["pad_token_id"] = spec.padding_token ? nlohmann::json(*spec.padding_token) : nullptr;
  if (!keys.kv_heads.empty()) config[keys.kv_heads] = spec.kv_heads;
  if (!keys.head_width.empty()) config[keys.head_width] = spec.head_width();
  family.write(spec, config);
  return config;
}

ModelSpec new_spec(const ModelShape& shape, const NewModelOptions& options) {
  nlohmann::json fields{{"rope_theta", options.rope_theta}};
  if (options.sliding_window) fields["sliding_window"] = *options.sliding_window;
  return complete(shape, ConfigFields::of(fields));
}

std::optional<ShapeProblem> find_problem(const ModelShape& shape, const NewModelOptions& options) {
  if (auto problem = find_head_problem(shape)) return problem;
  const ModelSpec spec = new_spec(shape, options);
  if (options.sliding_window && sliding_window(spec).is_null()) {
    return {{"sliding_window", fmt::format("a new {} model has no sliding window; remove this key "
                                           "or use the mistral architecture",
                                           shape.architecture)}};
  }
  return find_rope_problem(spec);
}

}  // namespace trainyard::models
