#pragma once

#include <cstddef>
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

inline bool continues_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

}  // namespace trainyard::data
