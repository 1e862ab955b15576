#pragma once

#include <string>
#include <string_view>

// GPT-2's spelling, in which each byte is a printable character.
namespace trainyard::data {

std::string spell_bytes(std::string_view bytes);
// A name with other characters, as an added token may have, stands for itself.
std::string bytes_spelled_by(std::string_view name);

}  // namespace trainyard::data
