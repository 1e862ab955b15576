// Mistral: Llama with one sliding window for all blocks, or none.
#include "models/families/shared_options.h"

namespace trainyard::models {
namespace {

void read(const ConfigFields& config, ModelSpec& spec) {
  config.forbid("layer_types");  // with it, transformers loads the folder as another model type
  read_llama_options(config, spec);
  for (BlockSpec& block : spec.blocks) block.attention.window = config.size("sliding_window", 0);
}

void write(const ModelSpec& spec, nlohmann::json& config) {
  write_llama_options(spec, config);
  config["sliding_window"] = sliding_window(spec);
}

}  // namespace

Family mistral() {
  return {.model_type = "mistral",
          .model_class = "MistralForCausalLM",
          .defaults = {{"num_key_value_heads", 8}, {"sliding_window", 4096}},
          .read = read,
          .write = write,
          .gguf = llama_in_gguf()};
}

}  // namespace trainyard::models
