#include "pipeline/config/spelling.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>
#include <string_view>
#include <utility>

namespace trainyard {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (std::tolower(letter) == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, replaced}));
    }
  }
  return row.back();
}

std::string_view last_part(std::string_view key) { return key.substr(key.rfind('.') + 1); }

std::string initials(std::string_view name) {
  std::string letters;
  for (std::size_t at = 0; at < name.size(); ++at) {
    if (at == 0 || name[at - 1] == '_') letters += name[at];
  }
  return letters;
}

const std::map<std::string, std::vector<std::string_view>> kNamesElsewhere{
    {"model.pretrained", {"base_model", "model_name", "model_name_or_path"}},
    {"model.context",
     {"block_size", "cutoff_len", "max_length", "max_position_embeddings", "max_seq_len",
      "max_seq_length", "sequence_len"}},
    {"model.quantize", {"load_in_4bit", "quantization_bit"}},
    {"model.layers", {"n_layer", "num_hidden_layers", "num_layers"}},
    {"model.width", {"d_model", "hidden_size", "n_embd"}},
    {"model.heads", {"n_head", "num_attention_heads", "num_heads"}},
    {"model.kv_heads", {"num_key_value_heads"}},
    {"model.head_width", {"head_dim"}},
    {"model.ffn_width", {"intermediate_size"}},
    {"lora.rank", {"lora_r", "lora_rank", "r"}},
    {"lora.alpha", {"lora_alpha"}},
    {"lora.dropout", {"lora_dropout"}},
    {"lora.targets", {"lora_target_modules", "target_modules"}},
    {"lora.also_train", {"lora_modules_to_save", "modules_to_save"}},
    {"data.train", {"dataset", "dataset_name", "datasets", "train_file"}},
    {"data.validation", {"test_datasets", "validation_file"}},
    {"data.validation_fraction", {"val_set_size", "val_size"}},
    {"data.text_field", {"dataset_text_field"}},
    {"data.messages_field", {"field_messages"}},
    {"data.chat_template", {"chat_template_jinja", "chat_template_path"}},
    {"tokenizer.add_special_tokens", {"additional_special_tokens", "special_tokens"}},
    {"train.steps", {"max_steps"}},
    {"train.epochs", {"num_epochs", "num_train_epochs"}},
    {"train.precision", {"bf16", "fp16", "mixed_precision", "torch_dtype"}},
    {"train.recompute", {"activation_checkpointing", "gradient_checkpointing"}},
    {"train.shard", {"deepspeed", "fsdp", "fsdp_config", "zero_stage"}},
    {"train.offload", {"cpu_offload", "offload_optimizer"}},
    {"train.log_every", {"logging_steps"}},
    {"train.validate_every", {"eval_steps", "eval_strategy", "evaluation_strategy"}},
    {"train.from", {"resume_from_checkpoint"}},
    {"optimizer.name", {"optim"}},
    {"optimizer.lr", {"learning_rate"}},
    {"optimizer.schedule", {"lr_scheduler", "lr_scheduler_type"}},
    {"optimizer.warmup_fraction", {"warmup", "warmup_ratio"}},
    {"optimizer.clip_norm", {"max_grad_norm"}},
    {"optimizer.betas", {"adam_beta1", "adam_beta2"}},
    {"optimizer.epsilon", {"adam_epsilon"}},
    {"checkpoint.every", {"save_steps", "save_strategy"}},
    {"checkpoint.keep", {"save_total_limit"}},
    {"checkpoint.best", {"load_best_model_at_end", "metric_for_best_model"}},
    {"tracking.mlflow", {"report_to", "use_mlflow"}},
    {"run.dir", {"output_dir"}}};

// For names whose value cannot just be copied to a key of ours.
const std::map<std::string, std::vector<std::string_view>> kExplanations{
    {"set train.batch_size to the global batch, over all GPUs and accumulation steps",
     {"gradient_accumulation_steps", "per_device_train_batch_size"}},
    {"the batch size of evaluation is chosen automatically",
     {"eval_batch_size", "per_device_eval_batch_size"}},
    {"examples are always packed", {"packing", "padding_free", "sample_packing"}},
    {"only the responses are ever trained on",
     {"assistant_only_loss", "completion_only_loss", "train_on_inputs"}}};

}  // namespace

std::string did_you_mean(const std::string& unknown, const std::vector<std::string>& known) {
  // The right name in the wrong table, or an abbreviation spelled out, counts as a small slip.
  const auto distance = [&](const std::string& key) {
    const std::size_t whole = edit_distance(unknown, key);
    const std::size_t name = initials(last_part(unknown)) == last_part(key)
                                 ? 0
                                 : edit_distance(last_part(unknown), last_part(key));
    return std::pair(std::min(whole, (2 * name) + 1), whole);
  };
  const std::string nearest = std::ranges::min(known, {}, distance);
  const bool is_near =
      distance(nearest).first <= std::max<std::size_t>(2, last_part(unknown).size() / 3);
  return is_near ? "; did you mean " + nearest + "?" : "";
}

std::string suggest_setting(const std::string& unknown, const std::vector<std::string>& known) {
  for (const auto& [key, names] : kNamesElsewhere) {
    if (std::ranges::count(names, last_part(unknown)) > 0) return "; did you mean " + key + "?";
  }
  for (const auto& [explanation, names] : kExplanations) {
    if (std::ranges::count(names, last_part(unknown)) > 0) return "; " + explanation;
  }
  return did_you_mean(unknown, known);
}

}  // namespace trainyard
