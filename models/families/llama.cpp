// Llama 1 to 3, and what is published in its form, such as SmolLM2 and TinyLlama.
#include "models/families/shared_options.h"

namespace trainyard::models {
namespace {

void read(const ConfigFields& config, ModelSpec& spec) {
  read_llama_options(config, spec);
  read_attention_bias(config, spec);
  read_mlp_bias(config, spec);
}

void write(const ModelSpec& spec, nlohmann::json& config) {
  write_llama_options(spec, config);
  write_attention_bias(spec, config);
  write_mlp_bias(spec, config);
}

}  // namespace

Family llama() {
  return {.model_type = "llama",
          .model_class = "LlamaForCausalLM",
          .read = read,
          .write = write,
          .gguf = llama_in_gguf()};
}

}  // namespace trainyard::models
