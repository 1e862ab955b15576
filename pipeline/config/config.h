#pragma once

#include <string_view>

#include "models/model_spec.h"
#include "pipeline/config/settings.h"
#include "pipeline/config/sources.h"

namespace trainyard {

// All settings, checked. Later sources win. Bad ones throw std::invalid_argument.
class Config {
  SettingList all_;

 public:
  explicit Config(const std::vector<Source>& sources);

  [[nodiscard]] const SettingList& all() const { return all_; }
  // Null for an unknown key.
  [[nodiscard]] AnySetting* find(std::string_view key) const;
  // Refuses an unknown key with the nearest known one.
  [[nodiscard]] AnySetting& require(const std::string& key, const std::string& origin) const;
  // The files that it was read from, the one named by the user last.
  [[nodiscard]] const Paths& files() const { return files_; }
  [[nodiscard]] std::filesystem::path run_dir() const;
  [[nodiscard]] std::filesystem::path cache_dir() const;
  [[nodiscard]] std::filesystem::path sweep_dir() const;
  [[nodiscard]] models::ModelSpec model_spec(std::int64_t vocabulary) const;
  // By key; unset ones are null.
  [[nodiscard]] Json values(Effect effect) const;

  RunSettings run{all_};
  DataSettings data{all_};
  TokenizerSettings tokenizer{all_};
  ModelSettings model{all_};
  TrainSettings train{all_};
  OptimizerSettings optimizer{all_};
  CheckpointSettings checkpoint{all_};
  EvaluateSettings evaluate{all_};
  SweepSettings sweep{all_};

 private:
  void apply(const Source& source);
  void clear_what_is_replaced(const AnySetting& setting, const SettingList& in_same_source);
  void derive_model_shape();

  Paths files_;
};

}  // namespace trainyard
