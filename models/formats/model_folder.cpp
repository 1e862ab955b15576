#include "models/formats/model_folder.h"

#include <fmt/format.h>

#include <cerrno>
#include <deque>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

#include "models/families/specs.h"
#include "models/formats/safetensors.h"

namespace trainyard::models {
namespace {

namespace fs = std::filesystem;

// Old files hold masks and frequencies, which are computed and not learned.
bool is_derived(const std::string& name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with("rotary_emb.inv_freq");
}

// A folder's tensors, matched to a model's parameters. It allocates nothing for them, so that a
// wrong config.json cannot ask for more than the files hold.
class StoredWeights {
 public:
  StoredWeights(fs::path folder, const ModelSpec& spec) : folder_(std::move(folder)) {
    for (const std::string& name : weight_files(folder_)) {
      SafetensorsReader& file = files_.emplace_back(folder_ / name);
      for (const std::string& tensor : file.names()) {
        if (!is_derived(tensor) && !unclaimed_.emplace(tensor, &file).second)
          refuse(fmt::format("{} is in two of its files", tensor));
      }
    }
    const ParameterLayout layout = LanguageModel::layout_of(spec);
    for (const Parameter& parameter : layout.parameters()) claim(parameter, spec);
    if (!unclaimed_.empty()) {
      refuse(fmt::format("its weights hold {}, for which the model in config.json has no place",
                         unclaimed_.begin()->first));
    }
  }

  void read_into(LanguageModel& model) {
    const at::NoGradGuard no_gradients;
    for (const auto& parameter : model.named_parameters()) {
      const std::vector<Stored>& copies = claimed_.at(parameter.key());
      const at::Tensor values = copies[0].second->read(copies[0].first);
      for (const auto& [name, file] : std::span(copies).subspan(1)) {
        if (file->read(name).to(values.dtype()).equal(values)) continue;
        refuse(
            fmt::format("{} and {} differ, but config.json ties them; set tie_word_embeddings "
                        "to false there",
                        copies[0].first, name));
      }
      parameter.value().copy_(values);
    }
    model.store().refresh_working_copy();
  }

 private:
  using Stored = std::pair<std::string, SafetensorsReader*>;

  // Files saved from the headless model lack the prefix, and tied weights go by either name.
  void claim(const Parameter& parameter, const ModelSpec& spec) {
    const std::string prefix = spec.names.decoder + ".";
    std::vector<std::string> names{parameter.name};
    if (parameter.name.starts_with(prefix) && !unclaimed_.contains(parameter.name))
      names.push_back(parameter.name.substr(prefix.size()));
    if (spec.tie_embeddings && parameter.offset == 0) names.push_back(spec.names.head + ".weight");
    std::vector<std::int64_t> shape = parameter.shape;
    if (parameter.stored_transposed) std::ranges::reverse(shape);
    for (const std::string& name : names) {
      const auto found = unclaimed_.extract(name);
      if (!found) continue;
      found.mapped()->expect(name, shape);
      claimed_[parameter.name].emplace_back(name, found.mapped());
    }
    if (!claimed_.contains(parameter.name))
      refuse(fmt::format("has no tensor {}, which config.json implies", parameter.name));
  }

  [[noreturn]] void refuse(const std::string& problem) const {
    throw std::invalid_argument(folder_.string() + ": " + problem);
  }

  fs::path folder_;
  std::deque<SafetensorsReader> files_;
  std::map<std::string, SafetensorsReader*> unclaimed_;
  std::map<std::string, std::vector<Stored>> claimed_;  // by parameter
};

}  // namespace

void write_model_folder(const fs::path& folder, const LanguageModel& model,
                        const at::Tensor& weights, const SpecialIds& special) {
  using Json = nlohmann::json;
  Json config = write_spec(model.spec());
  config.update(
      {{"bos_token_id", special.begin},
       {"eos_token_id", special.ends.size() == 1 ? Json(special.ends[0]) : Json(special.ends)},
       {"dtype", "float32"}});
  const fs::path config_file = folder / kConfigFile;
  if (!(std::ofstream(config_file) << config.dump(2) << '\n' << std::flush)) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + config_file.string());
  }

  NamedTensors tensors;
  for (const Parameter& parameter : model.layout().parameters()) {
    tensors.emplace_back(parameter.name, parameter.as_stored(weights));
  }
  write_safetensors(folder / kWeightsFile, tensors);
}

void check_weights(const fs::path& folder) {
  const StoredWeights checked(folder, read_model_spec(folder));
}

void read_weights(const fs::path& folder, LanguageModel& model) {
  StoredWeights(folder, model.spec()).read_into(model);
}

std::unique_ptr<LanguageModel> load_for_inference(const fs::path& folder,
                                                  const Placement& placement) {
  const ModelSpec spec = read_model_spec(folder);
  StoredWeights stored(folder, spec);
  auto model = std::make_unique<LanguageModel>(spec, placement, Purpose::kInference);
  stored.read_into(*model);
  return model;
}

}  // namespace trainyard::models
