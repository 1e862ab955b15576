#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace trainyard::data {

// Turns bytes that arrive in arbitrary chunks into whole, valid characters.
class Utf8Stream {
 public:
  struct Text {
    std::string text;                               // invalid sequences have become U+FFFD
    std::size_t first_invalid = std::string::npos;  // where in `text` the first one is
  };

  // A character that the chunk cuts off waits for the next; after the `last` it is invalid.
  Text push(std::string_view bytes, bool last);

 private:
  std::string waiting_;
};

struct Character {
  char32_t code_point = 0;
  std::size_t bytes = 0;  // 0 if the text is empty, or does not start with valid UTF-8
};

Character first_character(std::string_view text);

inline bool continues_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

// Removes the first character from valid UTF-8 that has one.
inline std::string_view take_character(std::string_view& text) {
  std::size_t bytes = 1;
  while (bytes < text.size() && continues_character(text[bytes])) ++bytes;
  const std::string_view character = text.substr(0, bytes);
  text.remove_prefix(bytes);
  return character;
}

std::int64_t count_characters(std::string_view text);
std::string utf8_of(char32_t code_point);

}  // namespace trainyard::data
