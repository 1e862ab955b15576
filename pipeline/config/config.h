#pragma once

#include <deque>
#include <string_view>

#include "models/families/specs.h"
#include "pipeline/config/deploy_settings.h"
#include "pipeline/config/nightly_settings.h"
#include "pipeline/config/sources.h"
#include "pipeline/config/task_settings.h"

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
  // Adds the settings that a key with a name of the user's in it calls for, as of a task.
  void declare(const std::string& key);
  // The one change to a finished config, since only the data says whether "auto" means DPO.
  void use_dpo_defaults() const;
  // The files that it was read from, the one named by the user last.
  [[nodiscard]] const Paths& files() const { return files_; }
  [[nodiscard]] std::filesystem::path run_dir() const;
  [[nodiscard]] std::filesystem::path cache_dir() const;
  [[nodiscard]] std::filesystem::path sweep_dir() const;
  [[nodiscard]] std::filesystem::path nightly_dir() const;
  // URLs without a slash at the end. Each is empty for none.
  [[nodiscard]] std::string run_mirror() const;
  [[nodiscard]] std::string sweep_mirror() const;
  [[nodiscard]] std::string nightly_mirror() const;

  // Without model.pretrained.
  [[nodiscard]] models::ModelSpec model_spec(std::int64_t vocabulary) const;
  // By key; unset ones are null.
  [[nodiscard]] Json values(Effect effect) const;

  RunSettings run{all_};
  DataSettings data{all_};
  TokenizerSettings tokenizer{all_};
  ModelSettings model{all_};
  LoraSettings lora{all_};
  TrainSettings train{all_};
  DpoSettings dpo{all_};
  OptimizerSettings optimizer{all_};
  CheckpointSettings checkpoint{all_};
  TrackingSettings tracking{all_};
  EvaluateSettings evaluate{all_};
  SweepSettings sweep{all_};
  NightlySettings nightly{all_};
  DeploySettings deploy{all_};
  std::deque<TaskSettings> tasks;  // a deque keeps their addresses

 private:
  void apply(const Source& source);
  [[nodiscard]] bool is_table(const std::string& key) const;
  void clear_what_is_replaced(const AnySetting& setting, const SettingList& in_same_source);
  // What model.pretrained brings with it.
  SettingList settings_of_pretrained();
  void derive_model_shape();
  [[nodiscard]] models::ModelShape model_shape(std::int64_t vocabulary) const;
  [[nodiscard]] models::NewModelOptions model_options() const;
  void defer_to_pretrained();
  void check_fine_tuning() const;
  void check_mup() const;
  void check_lora() const;
  void check_sweep_metric() const;

  Paths files_;
};

}  // namespace trainyard
