#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "pipeline/config/config.h"

// From the command line to a config.
namespace trainyard::app {

struct ShortForm {
  std::string flag;
  std::string value_name;
  std::string key;
  std::string help;
};

const std::vector<ShortForm>& short_forms();

// --set and its short forms, as typed.
struct Overrides {
  std::vector<std::string> sets;
  std::map<std::string, std::string> short_forms;  // by flag
};

struct ConfigFlags {
  std::string path;  // CONFIG; empty where it is optional and left out
  Overrides overrides;

  [[nodiscard]] std::filesystem::path resolved_path() const;
};

// CONFIG if there is one, then --set and its short forms.
std::vector<Source> config_sources(const ConfigFlags& config, bool restart = false);
// For a command without CONFIG.
std::vector<Source> command_line_sources(const Overrides& overrides);

// But for those of these keys and tables.
Overrides without_keys(Overrides overrides, const std::vector<std::string>& left_out);
// --set and its short forms again, for another command.
std::vector<std::string> override_words(const Overrides& overrides);

// No override is ignored in silence. `used` holds keys, and tables as in "model.".
void warn_of_unused_overrides(const Config& config, const std::vector<std::string>& used);

}  // namespace trainyard::app
