#pragma once

#include <string>
#include <vector>

#include "app/command.h"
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

// CONFIG, then --set and its short forms.
std::vector<Source> config_sources(const Arguments& arguments);
// For a command without CONFIG.
std::vector<Source> command_line_sources(const Arguments& arguments);

// No override is ignored in silence. `used` holds keys, and tables as in "model.".
void warn_of_unused_overrides(const Config& config, const std::vector<std::string>& used);

}  // namespace trainyard::app
