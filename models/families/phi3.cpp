// Phi-3, Phi-3.5-mini and Phi-4-mini: Llama with fused matrices in its files, partial rotary and
// LongRoPE.
#include "models/families/shared_options.h"

namespace trainyard::models {
namespace {

void read(const ConfigFields& config, ModelSpec& spec) {
  for (const char* key : {"rope_scaling/type", "rope_scaling/rope_type", "rope_parameters/type",
                          "rope_parameters/rope_type"})
    config.require(key, {"default", "longrope", "su"});
  read_llama_options(config, spec, {.may_be_partial = true});
  for (BlockSpec& block : spec.blocks) block.attention.window = config.size("sliding_window", 0);
  spec.names.qkv = {"qkv_proj"};
  spec.names.up = {"gate_up_proj"};
}

void write(const ModelSpec& spec, nlohmann::json& config) {
  write_llama_options(spec, config, {.may_be_partial = true});
  config["sliding_window"] = sliding_window(spec);
  config[kOriginalContext] = config["rope_parameters"].value(kOriginalContext, spec.positions());
  if (!config.contains("rope_scaling")) return;
  // transformers 4 takes only the type, under this key, and the two lists of factors.
  nlohmann::json& scaling = config["rope_scaling"];
  scaling["type"] = "longrope";
  scaling.erase("rope_type");
  scaling.erase(kOriginalContext);
}

}  // namespace

Family phi3() {
  return {.model_type = "phi3",
          .model_class = "Phi3ForCausalLM",
          .defaults = {{"rms_norm_eps", 1e-5}, {kOriginalContext, 4096}},
          .read = read,
          .write = write,
          .gguf = {.architecture = "phi3", .has_long_rope = true}};
}

}  // namespace trainyard::models
