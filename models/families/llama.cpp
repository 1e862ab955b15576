// Llama 1 to 3, and what is published in its form, such as SmolLM2 and TinyLlama.
#include "models/families/shared_options.h"

namespace trainyard::models {
namespace {

void read(const ConfigFields& config, ModelSpec& spec) {
  read_llama_options(config, spec);
  read_attention_bias(config, spec);
  for (BlockSpec& block : spec.blocks) block.mlp.bias = config.flag("mlp_bias", false);
}

void write(const ModelSpec& spec, nlohmann::json& config) {
  write_llama_options(spec, config);
  write_attention_bias(spec, config);
  config["mlp_bias"] = spec.blocks.front().mlp.bias;
}

}  // namespace

Family llama() {
  return {.model_type = "llama", .model_class = "LlamaForCausalLM", .read = read, .write = write};
}

}  // namespace trainyard::models
