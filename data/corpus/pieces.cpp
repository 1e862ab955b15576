#include "data/corpus/pieces.h"

#include "data/text/utf8.h"

namespace trainyard::data {

std::size_t cut_point(std::string_view text, std::size_t limit) {
  for (std::size_t space = text.rfind(' ', limit); space != std::string_view::npos && space > 0;
       space = text.rfind(' ', space - 1)) {
    if (!is_blank(text.substr(space - 1, 1))) return space;
  }
  if (const std::size_t line_end = text.substr(0, limit).rfind('\n');
      line_end != std::string_view::npos) {
    return line_end + 1;
  }
  while (limit > 0 && continues_character(text[limit])) --limit;
  return limit;
}

// A little at a time, so that a long text is never copied whole.
void DocumentCutter::append(std::string_view text) {
  while (!text.empty()) {
    const std::string_view part = text.substr(0, 4 * kPieceBytes);
    text.remove_prefix(part.size());
    waiting_ += part;
    std::string_view rest = waiting_;
    while (rest.size() > kPieceBytes) {
      const std::size_t length = cut_point(rest, kPieceBytes);
      sink_({rest.substr(0, length), !started_, false});
      started_ = true;
      rest.remove_prefix(length);
    }
    waiting_.erase(0, waiting_.size() - rest.size());
  }
}

void DocumentCutter::end_document() {
  if (started_ || !is_blank(waiting_)) sink_({waiting_, !started_, true});
  waiting_.clear();
  started_ = false;
}

}  // namespace trainyard::data
