#pragma once

#include <string>
#include <vector>

#include "pipeline/config/config.h"

namespace trainyard {

// As if each "key=value" were given with --set.
inline Source overrides(const std::vector<std::string>& settings) {
  Source source{.base = std::filesystem::current_path()};
  for (const std::string& setting : settings) {
    const std::size_t equals = setting.find('=');
    for (Assignment& assignment :
         parse_override(setting.substr(0, equals), setting.substr(equals + 1), "--set")) {
      source.assignments.push_back(std::move(assignment));
    }
  }
  return source;
}

}  // namespace trainyard
