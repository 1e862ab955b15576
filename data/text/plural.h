#pragma once

#include <cstdint>
#include <string>

namespace trainyard::data {

// "1 item" or "2 items".
inline std::string counted(std::int64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

}  // namespace trainyard::data
