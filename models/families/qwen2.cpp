// Qwen2 and Qwen2.5: Llama with biases on Q, K and V.
#include "models/families/shared_options.h"

namespace trainyard::models {
namespace {

void read(const ConfigFields& config, ModelSpec& spec) {
  read_llama_options(config, spec);
  read_qwen_windows(config, spec);
  for (BlockSpec& block : spec.blocks) block.attention.qkv_bias = true;
}

void write(const ModelSpec& spec, nlohmann::json& config) {
  write_llama_options(spec, config);
  write_qwen_windows(spec, config);
}

}  // namespace

Family qwen2() {
  return {
      .model_type = "qwen2",
      .model_class = "Qwen2ForCausalLM",
      .defaults = {{"num_key_value_heads", 32}, {"sliding_window", 4096}},
      .read = read,
      .write = write,
      .gguf = {.architecture = "qwen2"},
      .warning_for_new_models =
          "for a qwen2 model, AutoTokenizer of transformers applies Qwen's tokenization rules, "
          "whatever tokenizer.json says; load any other tokenizer with PreTrainedTokenizerFast"};
}

}  // namespace trainyard::models
