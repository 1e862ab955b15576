#pragma once

#include <memory>

#include "models/formats/adapter_config.h"
#include "models/layers/language_model.h"

// A model on disk is a Hugging Face folder, and an adapter a PEFT folder. Whatever is wrong with a
// user's folder throws std::invalid_argument.
namespace trainyard::models {

struct SpecialIds {
  std::int32_t begin;
  std::vector<std::int32_t> ends;
};

// `weights` is a whole flat buffer, on any device. The first is for a model without adapters.
void write_model_folder(const std::filesystem::path& folder, const LanguageModel& model,
                        const at::Tensor& weights, const SpecialIds& special, Storage type);
void write_adapter_folder(const std::filesystem::path& folder, const LanguageModel& model,
                          const at::Tensor& weights, const AdapterBase& base, Storage type);
// With all adapters merged, and one tensor in memory at a time.
void write_merged_folder(const std::filesystem::path& folder, const ModelFiles& files,
                         const SpecialIds& special, Storage type);

// Into a model of the files' shape. Its adapters start from the seed, unless they continue the
// files' last one.
void read_weights(const ModelFiles& files, LanguageModel& model, std::uint64_t seed = 0);
std::unique_ptr<LanguageModel> load_for_inference(const ModelFiles& files,
                                                  const Placement& placement);

}  // namespace trainyard::models
