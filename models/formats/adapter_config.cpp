#include "models/formats/adapter_config.h"

#include <cmath>

#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "models/families/config_fields.h"
#include "models/layers/freezing.h"

namespace trainyard::models {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr data::StoredFormat kBaseFormat{"trainyard-adapter-base", 1};

void check_is_plain_lora(const ConfigFields& config) try {
  config.require("peft_type", {"LORA"});
  for (const char* option : {"use_dora", "use_qalora", "lora_bias"})
    config.require(option, {false});
  for (const char* option :
       {"rank_pattern", "alpha_pattern", "target_parameters", "layer_replication",
        "trainable_token_indices", "alora_invocation_tokens", "use_bdlora", "arrow_config",
        "kasa_config", "monteclora_config", "megatron_config"})
    config.forbid(option);
  // The others, such as PiSSA, change the base's weights when peft loads the adapter.
  config.require("init_lora_weights", {true, false, "gaussian", "eva", "orthogonal"});
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument(std::string(error.what()) +
                              ". Merge this adapter with peft's merge_and_unload first");
}

AdapterBase read_base(const fs::path& folder, const ConfigFields& config) {
  const auto text_if_any = [&](const char* key) { return config.has(key) ? config.text(key) : ""; };
  AdapterBase base{text_if_any("base_model_name_or_path"), text_if_any("revision"), {}, {}, {}};
  if (!fs::exists(folder / kAdapterBaseFile)) return base;
  const ConfigFields record = ConfigFields::of(
      data::read_stored_json(folder / kAdapterBaseFile, kBaseFormat), folder / kAdapterBaseFile);
  record.require("quantize", {"none", "nf4"});
  base.folder = fs::weakly_canonical(fs::canonical(folder) / record.text("folder"));
  base.weights = record.text("weights");
  base.config = record.text("config");
  base.nf4 = record.text("quantize") == "nf4";
  return base;
}

std::set<std::string> modules_of(const std::set<std::string>& parameters) {
  std::set<std::string> modules;
  for (const std::string& name : parameters) modules.insert(name.substr(0, name.rfind('.')));
  return modules;
}

// By the last part of their names, as other tools expect, unless that selects more.
std::set<std::string> target_modules(const ModelSpec& spec) {
  const std::set<std::string>& matrices = spec.lora.value().matrices;
  std::set<std::string> short_names;
  for (const std::string& module : modules_of(matrices))
    short_names.insert(module.substr(module.rfind('.') + 1));
  return adapted_matrices(spec, {short_names.begin(), short_names.end()}) == matrices
             ? short_names
             : modules_of(matrices);
}

}  // namespace

AdapterBase AdapterBase::read(const fs::path& folder) {
  return read_base(folder, ConfigFields(folder / kAdapterConfigFile));
}

AdapterConfig AdapterConfig::read(const fs::path& folder) {
  const ConfigFields config(folder / kAdapterConfigFile);
  check_is_plain_lora(config);
  LoraSpec lora;
  lora.rank = config.size("r", 8);
  lora.alpha = config.positive("lora_alpha", 8);
  if (config.flag("use_rslora", false)) lora.alpha *= std::sqrt(lora.rank);
  return {lora, config.flag("ensure_weight_tying", false), read_base(folder, config)};
}

void write_adapter_config(const fs::path& folder, const ModelSpec& spec, const AdapterBase& base) {
  const LoraSpec& lora = spec.lora.value();
  const bool is_whole = lora.alpha == std::floor(lora.alpha);
  Json config{{"peft_type", "LORA"},
              {"task_type", "CAUSAL_LM"},
              {"base_model_name_or_path", base.name},
              {"revision", base.revision.empty() ? Json() : Json(base.revision)},
              {"inference_mode", true},
              {"r", lora.rank},
              {"lora_alpha", is_whole ? Json(std::llround(lora.alpha)) : Json(lora.alpha)},
              {"lora_dropout", lora.dropout},
              {"target_modules", target_modules(spec)},
              {"fan_in_fan_out", spec.names.matrices_are_transposed},
              {"bias", "none"}};
  std::set<std::string> saved = modules_of(lora.also_trained);
  if (spec.tie_embeddings && lora.also_trained.contains(spec.embedding_name())) {
    saved.insert(spec.names.head);
    config["ensure_weight_tying"] = true;
  }
  config["modules_to_save"] = saved.empty() ? Json() : Json(saved);
  data::write_atomically(folder / kAdapterConfigFile, data::to_json_text(config));
  data::write_stored_json(folder / kAdapterBaseFile, kBaseFormat,
                          {{"folder", fs::relative(base.folder, folder)},
                           {"weights", base.weights},
                           {"config", base.config},
                           {"quantize", base.nf4 ? "nf4" : "none"}});
}

}  // namespace trainyard::models
