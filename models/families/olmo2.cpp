// OLMo 2: the norms come after attention and the MLP, and Q and K are normalized across all heads.
#include "models/families/shared_options.h"

namespace trainyard::models {
namespace {

void read(const ConfigFields& config, ModelSpec& spec) {
  read_llama_options(config, spec);
  read_attention_bias(config, spec);
  for (BlockSpec& block : spec.blocks) {
    block.norm_place = NormPlace::kAfter;
    block.attention.qk_norm = QkNorm::kAcrossHeads;
  }
  spec.names.norm_after_attention = "post_attention_layernorm";
  spec.names.norm_after_mlp = "post_feedforward_layernorm";
}

void write(const ModelSpec& spec, nlohmann::json& config) {
  write_llama_options(spec, config);
  write_attention_bias(spec, config);
}

}  // namespace

Family olmo2() {
  return {.model_type = "olmo2",
          .model_class = "Olmo2ForCausalLM",
          .defaults = {{"rms_norm_eps", 1e-5}},
          .read = read,
          .write = write,
          .gguf = {.architecture = "olmo2", .needs_head = true}};
}

}  // namespace trainyard::models
