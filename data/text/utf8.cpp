#include "data/text/utf8.h"

#include <algorithm>

namespace trainyard::data {
namespace {

struct Sequence {
  std::size_t needed;   // 0: no character starts with this byte
  std::size_t present;  // how many bytes fit, at least 1
};

// By the Unicode standard's table of well-formed sequences: no overlong forms, no surrogates.
Sequence multibyte_sequence(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0xC2 || lead > 0xF4) return {0, 1};
  Sequence sequence{2U + (lead >= 0xE0 ? 1U : 0U) + (lead >= 0xF0 ? 1U : 0U), 1};
  unsigned char lowest = 0x80;
  unsigned char highest = 0xBF;
  if (lead == 0xE0) lowest = 0xA0;
  if (lead == 0xF0) lowest = 0x90;
  if (lead == 0xED) highest = 0x9F;
  if (lead == 0xF4) highest = 0x8F;
  for (; sequence.present < std::min(sequence.needed, bytes.size()); ++sequence.present) {
    const auto next = static_cast<unsigned char>(bytes[sequence.present]);
    if (next < lowest || next > highest) break;
    lowest = 0x80;
    highest = 0xBF;
  }
  return sequence;
}

}  // namespace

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
    const auto [needed, present] = multibyte_sequence(input.substr(at));
    if (present != needed) {
      if (needed != 0 && at + present == input.size() && !last) break;
      result.text += input.substr(copied, at - copied);
      result.first_invalid = std::min(result.first_invalid, result.text.size());
      result.text += "\uFFFD";
      copied = at + present;
    }
    at += present;
  }
  result.text += input.substr(copied, at - copied);
  waiting_.erase(0, at);
  return result;
}

std::int64_t count_characters(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, continues_character);
}

std::string utf8_of(char32_t code_point) {
  if (code_point < 0x80) return {static_cast<char>(code_point)};
  std::string bytes;
  unsigned room = 0x40;  // of the first byte; each further one takes a bit from it
  do {
    bytes.insert(bytes.begin(), static_cast<char>(0x80U | (code_point & 0x3FU)));
    code_point >>= 6U;
    room >>= 1U;
  } while (code_point >= room);
  return static_cast<char>((0x100 - (2 * room)) | code_point) + bytes;
}

}  // namespace trainyard::data
