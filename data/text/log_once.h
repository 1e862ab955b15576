#pragma once

#include <string>

// For what a command finds out several times.
namespace trainyard {

void warn_once(const std::string& message);
void inform_once(const std::string& message);

}  // namespace trainyard
