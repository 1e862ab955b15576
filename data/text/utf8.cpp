#include "data/text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace trainyard::data {
namespace {

constexpr std::size_t kLongestCharacter = 4;

// Whether further bytes could make a character of these. Some first bytes take only low second
// bytes, and others only high ones.
bool is_unfinished(std::string_view bytes) {
  return std::ranges::any_of(std::array{'\x80', '\xBF'}, [&](char filler) {
    std::string finished(bytes);
    finished.resize(kLongestCharacter, filler);
    return first_character(finished).bytes > bytes.size();
  });
}

// One U+FFFD stands for the longest start of a character (Unicode's "maximal subpart"), as in
// Python and Rust.
std::string_view invalid_sequence(std::string_view bytes) {
  std::size_t length = 1;
  while (length < bytes.size() && is_unfinished(bytes.substr(0, length + 1))) ++length;
  return bytes.substr(0, length);
}

}  // namespace

Character first_character(std::string_view text) {
  utf8proc_int32_t code_point = 0;
  const utf8proc_ssize_t bytes = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code_point);
  if (bytes <= 0) return {};
  return {static_cast<char32_t>(code_point), static_cast<std::size_t>(bytes)};
}

Utf8Stream::Text Utf8Stream::push(std::string_view bytes, bool last) {
  waiting_ += bytes;
  const std::string_view input = waiting_;
  Text result;
  std::size_t copied = 0;
  std::size_t at = 0;
  while (at < input.size()) {
    if (static_cast<unsigned char>(input[at]) < 0x80) {
      ++at;
      continue;
    }
    if (const std::size_t valid = first_character(input.substr(at)).bytes; valid > 0) {
      at += valid;
      continue;
    }
    const std::string_view invalid = invalid_sequence(input.substr(at));
    if (!last && at + invalid.size() == input.size() && is_unfinished(invalid)) break;
    result.text += input.substr(copied, at - copied);
    result.first_invalid = std::min(result.first_invalid, result.text.size());
    result.text += "\uFFFD";
    copied = at += invalid.size();
  }
  result.text += input.substr(copied, at - copied);
  waiting_.erase(0, at);
  return result;
}

std::int64_t count_characters(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, continues_character);
}

std::string utf8_of(char32_t code_point) {
  std::string bytes(kLongestCharacter, '\0');
  bytes.resize(utf8proc_encode_char(static_cast<utf8proc_int32_t>(code_point),
                                    reinterpret_cast<utf8proc_uint8_t*>(bytes.data())));
  return bytes;
}

}  // namespace trainyard::data
