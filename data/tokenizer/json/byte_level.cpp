#include "data/tokenizer/json/byte_level.h"

#include <array>
#include <unordered_map>

#include "data/text/utf8.h"

namespace trainyard::data {
namespace {

// Printable Latin-1 stays as it is, and the other bytes follow in order from U+0100.
const std::array<std::string, 256> kCharacterOfByte = [] {
  std::array<std::string, 256> characters;
  unsigned next_free = 0x100;
  for (unsigned byte = 0; byte < characters.size(); ++byte) {
    const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters.at(byte) = utf8_of(printable ? byte : next_free++);
  }
  return characters;
}();

}  // namespace

std::string spell_bytes(std::string_view bytes) {
  std::string spelled;
  for (const unsigned char byte : bytes) spelled += kCharacterOfByte.at(byte);
  return spelled;
}

std::string bytes_spelled_by(std::string_view name) {
  static const auto byte_of_character = [] {
    std::unordered_map<std::string_view, char> bytes;
    for (unsigned byte = 0; byte < kCharacterOfByte.size(); ++byte)
      bytes[kCharacterOfByte.at(byte)] = static_cast<char>(byte);
    return bytes;
  }();
  std::string bytes;
  for (std::string_view rest = name; !rest.empty();) {
    const auto found = byte_of_character.find(take_character(rest));
    if (found == byte_of_character.end()) return std::string(name);
    bytes += found->second;
  }
  return bytes;
}

}  // namespace trainyard::data
