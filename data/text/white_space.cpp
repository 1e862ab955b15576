#include "data/text/white_space.h"

#include <algorithm>
#include <array>

namespace trainyard::data {
namespace {

constexpr auto kWhiteSpace = std::to_array<std::string_view>(
    {" ",      "\t",     "\n",     "\v",     "\f",     "\r",     "\u0085", "\u00A0", "\u1680",
     "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006", "\u2007", "\u2008",
     "\u2009", "\u200A", "\u2028", "\u2029", "\u202F", "\u205F", "\u3000"});

template <class Matches>
std::size_t bytes_of_space(Matches matches) {
  const auto* found = std::ranges::find_if(kWhiteSpace, matches);
  return found == kWhiteSpace.end() ? 0 : found->size();
}

}  // namespace

std::string_view trim_start(std::string_view text) {
  while (const auto bytes = bytes_of_space([&](auto space) { return text.starts_with(space); }))
    text.remove_prefix(bytes);
  return text;
}

std::string_view trim_end(std::string_view text) {
  while (const auto bytes = bytes_of_space([&](auto space) { return text.ends_with(space); }))
    text.remove_suffix(bytes);
  return text;
}

}  // namespace trainyard::data
