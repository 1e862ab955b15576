#pragma once

#include "models/formats/adapter_config.h"
#include "models/formats/safetensors.h"
#include "models/parameters/parameter.h"

namespace trainyard::models {

// Before each parameter's name, in a PEFT folder.
constexpr std::string_view kPeftPrefix = "base_model.model.";

// A PEFT folder's tensors, matched to the model that it was trained on. Those that are not LoRA's
// own, as from modules_to_save or bias, replace that model's parameters.
class StoredAdapter {
 public:
  StoredAdapter(const std::filesystem::path& folder, ModelSpec beneath);

  // With its `lora`. Replaced embeddings may have grown, or be untied from the head.
  [[nodiscard]] const ModelSpec& spec() const { return spec_; }
  [[nodiscard]] const LoraSpec& lora() const { return config_.lora; }
  [[nodiscard]] bool wants_nf4() const { return config_.base.nf4; }

  // An A or a B, or a replaced parameter.
  [[nodiscard]] bool has(const std::string& name) const { return keys_.contains(name); }
  void read_into(const Parameter& parameter, const at::Tensor& destination) const;
  // Adds scale x B A to the fp32 values of this matrix, if it has an adapter.
  void merge_into(const std::string& matrix, const at::Tensor& values) const;

 private:
  void name_tensors();
  void adopt_embeddings();
  void check_tensors();

  AdapterConfig config_;
  SafetensorsReader file_;
  ModelSpec spec_;
  std::map<std::string, std::string> keys_;  // of the file, by parameter
};

}  // namespace trainyard::models
