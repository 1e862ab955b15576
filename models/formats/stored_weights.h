#pragma once

#include <deque>

#include "models/formats/model_config.h"
#include "models/formats/safetensors.h"
#include "models/ops/weight.h"
#include "models/parameters/parameter.h"

namespace trainyard::models {

// A Hugging Face folder's tensors, matched to the parameters that its config.json implies. It
// allocates nothing for them, so that a wrong config.json cannot ask for more than the files hold.
class StoredWeights {
 public:
  explicit StoredWeights(std::filesystem::path folder);

  // With every matrix frozen as the files hold it.
  [[nodiscard]] const ModelSpec& spec() const { return spec_; }
  // A quantized matrix fills an ops::Nf4 as it is, and a tensor with its dequantized values.
  void read_into(const Parameter& parameter, const ops::StoredRows& destination) const;

 private:
  Storage claim(const Parameter& parameter);
  [[nodiscard]] const SafetensorsReader& file_of(const std::string& name) const;
  void check_tied_copies(const std::vector<std::string>& names) const;
  [[noreturn]] void refuse(const std::string& problem) const;

  std::filesystem::path folder_;
  ModelSpec spec_;
  std::deque<SafetensorsReader> files_;
  std::map<std::string, const SafetensorsReader*> file_by_tensor_;
  std::set<std::string> unclaimed_;
  std::map<std::string, std::vector<std::string>> claimed_;  // by parameter
};

}  // namespace trainyard::models
