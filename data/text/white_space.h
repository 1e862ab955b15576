#pragma once

#include <string_view>

// For valid UTF-8, and all of Unicode's white space.
namespace trainyard::data {

std::string_view trim_start(std::string_view text);
std::string_view trim_end(std::string_view text);
inline std::string_view trim(std::string_view text) { return trim_end(trim_start(text)); }

}  // namespace trainyard::data
