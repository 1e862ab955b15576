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

// CONFIG if there is one, then --set and its short forms.
std::vector<Source> config_sources(const Arguments& arguments);
// For a command without CONFIG.
std::vector<Source> command_line_sources(const Arguments& arguments);

// But for those of these keys and tables.
Arguments without_overrides(Arguments arguments, const std::vector<std::string>& left_out);
// --set and its short forms again, for another command.
std::vector<std::string> override_words(const Arguments& arguments);
// The same command as a child that does one part of the work.
std::vector<std::string> worker_words(const char* command, const Arguments& arguments);

// No override is ignored in silence. `used` holds keys, and tables as in "model.".
void warn_of_unused_overrides(const Config& config, const std::vector<std::string>& used);

}  // namespace trainyard::app
