// Qwen3: Llama with an RMSNorm over each head of Q and K.
#include "models/families/shared_options.h"

namespace trainyard::models {
namespace {

void read(const ConfigFields& config, ModelSpec& spec) {
  read_llama_options(config, spec);
  read_attention_bias(config, spec);
  read_qwen_windows(config, spec);
  for (BlockSpec& block : spec.blocks) block.attention.qk_norm = QkNorm::kPerHead;
}

void write(const ModelSpec& spec, nlohmann::json& config) {
  write_llama_options(spec, config);
  write_attention_bias(spec, config);
  write_qwen_windows(spec, config);
}

}  // namespace

Family qwen3() {
  return {.model_type = "qwen3",
          .model_class = "Qwen3ForCausalLM",
          .defaults = {{"num_key_value_heads", 32}, {"head_dim", 128}, {"sliding_window", 4096}},
          .read = read,
          .write = write,
          .gguf = {.architecture = "qwen3", .has_own_head_width = true}};
}

}  // namespace trainyard::models
