#include "pipeline/config/spelling.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <string_view>
#include <utility>

namespace trainyard {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (std::tolower(letter) == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, replaced}));
    }
  }
  return row.back();
}

std::string_view last_part(std::string_view key) { return key.substr(key.rfind('.') + 1); }

std::string initials(std::string_view name) {
  std::string letters;
  for (std::size_t at = 0; at < name.size(); ++at) {
    if (at == 0 || name[at - 1] == '_') letters += name[at];
  }
  return letters;
}

}  // namespace

std::string nearest_key(const std::string& unknown, const std::vector<std::string>& known) {
  // The right name in the wrong table, or an abbreviation spelled out, counts as a small slip.
  return std::ranges::min(known, {}, [&](const std::string& key) {
    const std::size_t whole = edit_distance(unknown, key);
    const std::size_t name = initials(last_part(unknown)) == last_part(key)
                                 ? 0
                                 : edit_distance(last_part(unknown), last_part(key));
    return std::pair(std::min(whole, (2 * name) + 1), whole);
  });
}

}  // namespace trainyard
