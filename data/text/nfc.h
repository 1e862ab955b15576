#pragma once

#include <string>
#include <string_view>

namespace trainyard::data {

// Unicode's Normalization Form C of valid UTF-8: "e" and U+0301 become U+00E9.
std::string to_nfc(std::string_view text);

}  // namespace trainyard::data
