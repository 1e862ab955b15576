#pragma once

#include "models/formats/model_config.h"

// The JSON files of a PEFT folder: peft's own adapter_config.json, and beside it our record of the
// base, since peft warns of keys that it does not know.
namespace trainyard::models {

constexpr const char* kAdapterBaseFile = "adapter_base.json";

// What an adapter was trained on.
struct AdapterBase {
  // Also of an adapter that cannot be used here.
  static AdapterBase read(const std::filesystem::path& folder);

  std::string name;      // base_model_name_or_path
  std::string revision;  // on the hub; may be empty
  // The others are empty for an adapter that peft has written.
  std::filesystem::path folder;  // stored relative to the adapter, so that both can move
  std::string weights;           // fingerprints
  std::string config;
  bool nf4 = false;
};

struct AdapterConfig {
  LoraSpec lora;  // without its parameters' names, which the tensors give
  bool keeps_tying = false;
  AdapterBase base;

  // Refuses any variant of LoRA that computes something else.
  static AdapterConfig read(const std::filesystem::path& folder);
};

void write_adapter_config(const std::filesystem::path& folder, const ModelSpec& spec,
                          const AdapterBase& base);

}  // namespace trainyard::models
