#include "data/chat/jinja/text.h"

#include <algorithm>
#include <stdexcept>

namespace trainyard::jinja {

void check_size(std::size_t bytes) {
  if (bytes > 1U << 26U) throw std::invalid_argument("it makes over 64 MiB of text");
}

Text& Text::operator+=(const Text& more) {
  check_size((marks.size() + more.marks.size()) * sizeof(Mark));
  for (const Mark& mark : more.marks)
    marks.push_back(mark.moved_to(bytes.size() + mark.begin, bytes.size() + mark.end));
  return *this += std::string_view(more.bytes);
}

Text& Text::operator+=(std::string_view more) {
  check_size(bytes.size() + more.size());
  bytes += more;
  return *this;
}

// An empty text keeps its marks, which then show where it stands.
Text Text::part(std::string_view stretch) const {
  const std::size_t first = stretch.data() - bytes.data();
  const std::size_t last = first + stretch.size();
  Text result{std::string(stretch), {}, is_safe};
  for (const Mark& mark : marks) {
    const std::size_t begin = std::max(mark.begin, first);
    const std::size_t end = std::min(mark.end, last);
    if (begin < end || (begin == end && (stretch.empty() || mark.begin == mark.end)))
      result.marks.push_back(mark.moved_to(begin - first, end - first));
  }
  return result;
}

Text Text::rewritten(std::string other) const {
  check_size(other.size());
  Text result{std::move(other), marks, is_safe};
  if (result.bytes.size() == bytes.size()) return result;
  for (Mark& mark : result.marks) mark = mark.moved_to(0, result.bytes.size());
  return result;
}

}  // namespace trainyard::jinja
