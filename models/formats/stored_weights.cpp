#include "models/formats/stored_weights.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "models/formats/bitsandbytes.h"
#include "models/layers/language_model.h"

namespace trainyard::models {
namespace {

// Old files hold masks and frequencies, which are computed and not learned.
bool is_derived(const std::string& name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with("rotary_emb.inv_freq");
}

}  // namespace

StoredWeights::StoredWeights(std::filesystem::path folder)
    : folder_(std::move(folder)), spec_(read_model_spec(folder_)) {
  for (const std::string& name : weight_files(folder_)) {
    const SafetensorsReader& file = files_.emplace_back(folder_ / name);
    for (const std::string& tensor : file.names()) {
      if (is_derived(tensor)) continue;
      if (!file_by_tensor_.emplace(tensor, &file).second)
        refuse(fmt::format("{} is in two of its files", tensor));
      unclaimed_.insert(tensor);
    }
  }
  const ParameterLayout layout = LanguageModel::layout_of(spec_);
  for (const Parameter& parameter : layout.parameters()) {
    const Storage storage = claim(parameter);
    if (parameter.role == ParameterRole::kBlockMatrix || parameter.role == ParameterRole::kHead ||
        parameter.name == spec_.embedding_name())
      spec_.frozen_matrices[parameter.name] = storage;
  }
  spec_.stored_type = spec_.frozen_matrices.at(spec_.embedding_name());
  if (!unclaimed_.empty()) {
    refuse(fmt::format("its weights hold {}, for which the model in config.json has no place",
                       *unclaimed_.begin()));
  }
}

// Files saved from the headless model lack the prefix, and tied weights go by either name.
Storage StoredWeights::claim(const Parameter& parameter) {
  const std::string prefix = spec_.names.decoder + ".";
  std::vector<std::string> names{parameter.name};
  if (parameter.name.starts_with(prefix) && !unclaimed_.contains(parameter.name))
    names.push_back(parameter.name.substr(prefix.size()));
  if (spec_.tie_embeddings && parameter.name == spec_.embedding_name())
    names.push_back(spec_.head_name());
  std::erase_if(names, [&](const std::string& name) { return unclaimed_.erase(name) == 0; });
  if (names.empty())
    refuse(fmt::format("has no tensor {}, which config.json implies", parameter.name));
  claimed_[parameter.name] = names;

  if (unclaimed_.contains(nf4_state_name(names[0]))) {
    if (parameter.role != ParameterRole::kBlockMatrix)
      refuse(names[0] + " is quantized, but only the matrices in the blocks may be");
    return inspect_nf4(names[0], parameter.shape, [&](const std::string& name) -> auto& {
      unclaimed_.erase(name);
      return file_of(name);
    });
  }
  for (const std::string& name : names) file_of(name).expect(name, parameter.stored_shape());
  return file_of(names[0]).type(names[0]);
}

const SafetensorsReader& StoredWeights::file_of(const std::string& name) const {
  if (!file_by_tensor_.contains(name)) refuse("has no tensor " + name);
  return *file_by_tensor_.at(name);
}

void StoredWeights::check_tied_copies(const std::vector<std::string>& names) const {
  if (names.size() == 1) return;
  const auto read = [&](const std::string& name) {
    at::Tensor values =
        at::empty(file_of(name).shape(name), type_of(file_of(names[0]).type(names[0])));
    file_of(name).read_into(name, values);
    return values;
  };
  if (read(names[0]).equal(read(names[1]))) return;
  refuse(fmt::format(
      "{} and {} differ, but config.json ties them; set tie_word_embeddings to false there",
      names[0], names[1]));
}

void StoredWeights::read_into(const Parameter& parameter,
                              const ops::StoredRows& destination) const {
  const std::vector<std::string>& names = claimed_.at(parameter.name);
  const std::string& name = names[0];
  const FileOf files = [this](const std::string& part) -> auto& { return file_of(part); };
  if (const auto* quantized = std::get_if<ops::Nf4>(&destination)) {
    read_nf4(name, *quantized, files);
    return;
  }
  const auto& values = std::get<at::Tensor>(destination);
  if (file_by_tensor_.contains(nf4_state_name(name))) {
    const ops::Nf4 quantized =
        ops::Nf4::zeros(parameter.shape, spec_.frozen_matrices.at(parameter.name) == Storage::kNf4,
                        values.device());
    read_nf4(name, quantized, files);
    values.copy_(quantized.dequantized());
    return;
  }
  check_tied_copies(names);
  file_of(name).read_into(name, parameter.stored_transposed ? values.t() : values);
}

void StoredWeights::refuse(const std::string& problem) const {
  throw std::invalid_argument(folder_.string() + ": " + problem);
}

}  // namespace trainyard::models
