#include "data/remote/environment.h"

#include <cstdlib>

#include "data/text/regex.h"

namespace trainyard::remote {

std::string environment(const char* name, const char* second_choice) {
  const char* value = std::getenv(name);
  if (value != nullptr && *value != '\0') return value;
  return second_choice == nullptr ? "" : environment(second_choice);
}

bool is_switched_on(const char* name, const char* second_choice) {
  return data::Regex("(?i)1|true|yes|on").matches(environment(name, second_choice));
}

std::filesystem::path path_from_environment(const std::filesystem::path& usual, const char* name,
                                            const char* second_choice) {
  std::string named = environment(name, second_choice);
  if (named == "~" || named.starts_with("~/")) named.replace(0, 1, environment("HOME"));
  return named.empty() ? usual : std::filesystem::path(named);
}

}  // namespace trainyard::remote
