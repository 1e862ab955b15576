#include "data/text/white_space.h"

#include <utf8proc.h>

#include "data/text/utf8.h"

namespace trainyard::data {
namespace {

// Unicode's White_Space: the separators, and six control characters.
bool is_white_space(char32_t code_point) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code_point));
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP || (code_point >= U'\t' && code_point <= U'\r') ||
         code_point == U'\x85';
}

}  // namespace

std::string_view trim_start(std::string_view text) {
  while (true) {
    const Character first = first_character(text);
    if (!is_white_space(first.code_point)) return text;
    text.remove_prefix(first.bytes);
  }
}

std::string_view trim_end(std::string_view text) {
  while (!text.empty()) {
    std::size_t start = text.size() - 1;
    while (start > 0 && continues_character(text[start])) --start;
    const Character last = first_character(text.substr(start));
    if (start + last.bytes != text.size() || !is_white_space(last.code_point)) break;
    text.remove_suffix(last.bytes);
  }
  return text;
}

}  // namespace trainyard::data
