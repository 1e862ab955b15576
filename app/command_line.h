#pragma once

#include <string>
#include <vector>

#include "app/command.h"

namespace trainyard::app {

struct Invocation {
  Action action;  // empty if help or the version was asked for, and is printed
  CommonFlags common;
};

// Bad usage throws std::invalid_argument.
Invocation parse_command_line(std::vector<std::string> words);

std::vector<std::string> flags_of(const Command& command);

}  // namespace trainyard::app
