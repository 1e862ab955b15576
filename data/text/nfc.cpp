#include "data/text/nfc.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <stdexcept>

namespace trainyard::data {
namespace {

// It composes with nothing, but utf8proc 2.8 drops it after a Hangul syllable.
constexpr std::string_view kHangulVowelOYae = "\u11A7";

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

void append_composed(std::string_view text, std::string& result) {
  utf8proc_uint8_t* composed = nullptr;
  const utf8proc_ssize_t bytes =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                   &composed, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, void (*)(void*)> owner(composed, std::free);
  if (bytes < 0) throw std::runtime_error(std::string("NFC failed: ") + utf8proc_errmsg(bytes));
  result.append(reinterpret_cast<const char*>(composed), bytes);
}

}  // namespace

// ASCII is in NFC and composes with nothing before it, so only the other runs go to the library,
// each with the character before it.
std::string to_nfc(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (true) {
    const char* first = std::ranges::find_if_not(text, is_ascii);
    if (first == text.end()) return result.append(text);
    const std::string_view run(first == text.begin() ? first : first - 1,
                               std::find_if(first, text.end(), is_ascii));
    result.append(text.begin(), run.begin());
    for (std::size_t start = 0, end = 0; start < run.size(); start = end) {
      end = run.find(kHangulVowelOYae, start + 1);
      append_composed(run.substr(start, end - start), result);
    }
    text = {run.end(), text.end()};
  }
}

}  // namespace trainyard::data
