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

// One of several files that are written side by side. The buckets are dealt out among them.
struct FilePart {
  int index = 0;
  int count = 1;

  [[nodiscard]] bool holds(const Parameter& parameter) const {
    return parameter.trainable && std::cmp_equal(parameter.bucket % count, index);
  }
  // As transformers has it: model.safetensors, or model-00002-of-00004.safetensors.
  [[nodiscard]] std::string file_name(std::string_view stem) const;
};

// Gives a trainable parameter on any device, shaped as files hold it. It is asked in the order of
// the layout, and each answer is used before the next question.
using ValuesOf = std::function<at::Tensor(const Parameter&)>;

void write_config(const std::filesystem::path& folder, const ModelSpec& spec,
                  const SpecialIds& special, Storage type);
// The trainable parameters, and with the first of several parts the index. An adapter has only one
// part. Returns the file's name.
std::string write_weights(const std::filesystem::path& folder, const LanguageModel& model,
                          const ValuesOf& values_of, Storage type, FilePart part = {});
// With all adapters merged, and one tensor in memory at a time.
void write_merged_folder(const std::filesystem::path& folder, const ModelFiles& files,
                         const SpecialIds& special, Storage type);

// Into a model of the files' shape. Its adapters start from the seed, unless they continue the
// files' last one.
void read_weights(const ModelFiles& files, LanguageModel& model, std::uint64_t seed = 0);
std::unique_ptr<LanguageModel> load_for_inference(const ModelFiles& files,
                                                  const Placement& placement, Shard shard = {});

}  // namespace trainyard::models
