#include "data/chat/responses.h"

#include <algorithm>
#include <stdexcept>

namespace trainyard::data {
namespace {

using jinja::Mark;
constexpr std::size_t kNowhere = std::string_view::npos;

// What a rendering shows of one message.
struct Turn {
  std::optional<ByteSpan> whole;  // all that the template's loop printed for it
  std::optional<ByteSpan> own;    // from the first to the last byte of its fields, within that
  int first_field = -1;
};

void widen(std::optional<ByteSpan>& span, const Mark& mark) {
  span = span ? ByteSpan{std::min(span->begin, mark.begin), std::max(span->end, mark.end)}
              : ByteSpan{mark.begin, mark.end};
}

std::vector<Turn> turns_in(const jinja::Text& text, std::size_t messages) {
  std::vector<Turn> turns(messages);
  for (const Mark& mark : text.marks) {
    if (mark.field == jinja::kWholeTurn) widen(turns[mark.message].whole, mark);
  }
  for (const Mark& mark : text.marks) {
    if (mark.message == jinja::kNoMessage || mark.field == jinja::kWholeTurn) continue;
    Turn& turn = turns[mark.message];
    if (turn.whole && (mark.begin < turn.whole->begin || mark.end > turn.whole->end)) continue;
    if (!turn.own || mark.begin < turn.own->begin) turn.first_field = mark.field;
    widen(turn.own, mark);
  }
  return turns;
}

std::size_t shared_start(std::string_view one, std::string_view other) {
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

class ResponseFinder {
 public:
  ResponseFinder(const jinja::Text& text, const Example& chat, const TurnFormat& format,
                 const std::vector<std::string>& stops)
      : text_(text.bytes),
        chat_(chat),
        format_(format),
        stops_(stops),
        turns_(turns_in(text, chat.messages.size())) {}

  void add(std::size_t message, std::vector<Response>& found) const {
    const Turn& turn = turns_[message];
    const ByteSpan whole = turn.whole ? *turn.whole : without_loop(message);
    const ByteSpan own = turn.own.value_or(ByteSpan{whole.end, whole.begin});
    std::size_t begin = turn.whole ? after_header(message, whole, own.begin) : whole.begin;
    // Gemma 4 prints the results of calls inside the turn that makes them.
    for (std::size_t next = message + 1; next < turns_.size(); ++next) {
      const std::optional<ByteSpan>& inner = turns_[next].whole;
      if (!inner || inner->begin < begin || inner->begin >= whole.end) break;
      if (inner->begin > begin) found.push_back({{begin, inner->begin}});
      begin = inner->end;
    }
    if (begin >= whole.end && own.begin < begin) return;
    const std::size_t from = std::max(begin, own.end);
    std::size_t end = end_of_stop(from, whole.end, /*last=*/true);
    if (end == kNowhere && message + 1 == turns_.size())
      end = end_of_stop(from, text_.size(), /*last=*/false);
    found.push_back({{begin, end == kNowhere ? whole.end : end}, end != kNowhere});
  }

 private:
  // For a template that gathers its text in a variable, or prints some message outside its loop.
  [[nodiscard]] ByteSpan without_loop(std::size_t message) const {
    const std::optional<ByteSpan>& own = turns_[message].own;
    const bool is_last = message + 1 == turns_.size();
    const std::optional<ByteSpan> next =
        is_last ? ByteSpan{text_.size(), 0} : turns_[message + 1].own;
    const std::size_t end =
        own && next ? end_of_stop(own->end, next->begin, /*last=*/false) : kNowhere;
    if (!own || (end == kNowhere && !is_last)) {
      throw std::invalid_argument(
          "the chat template does not show where a response ends; name another in "
          "data.chat_template");
    }
    const std::size_t previous =
        message > 0 && turns_[message - 1].own ? turns_[message - 1].own->end : 0;
    const std::size_t header = text_.substr(0, own->begin).rfind(format_.header);
    const bool has_header = header != kNowhere && header >= previous;
    return {has_header ? header + format_.header.size() : own->begin, std::min(end, text_.size())};
  }

  // An earlier turn may have only the start of the header, as when that ends with "<think>".
  [[nodiscard]] std::size_t after_header(std::size_t message, ByteSpan whole,
                                         std::size_t first_own) const {
    const std::string_view header = format_.header;
    const std::string_view before = text_.substr(whole.begin, first_own - whole.begin);
    if (const std::size_t at = before.find(header); at != kNowhere)
      return whole.begin + at + header.size();
    if (!format_.has_opening &&
        turns_[message].first_field == field_index(chat_.messages[message], "content") &&
        !chat_.messages[message].contains("tool_calls"))
      return first_own;
    const std::size_t shared = shared_start(before, header);
    return whole.begin + (before.substr(0, shared).find_last_of("\n>]:") + 1);
  }

  [[nodiscard]] std::size_t end_of_stop(std::size_t from, std::size_t to, bool last) const {
    const std::string_view stretch = text_.substr(from, std::max(from, to) - from);
    std::size_t best = kNowhere;
    for (const std::string& stop : stops_) {
      const std::size_t at = last ? stretch.rfind(stop) : stretch.find(stop);
      if (at == kNowhere) continue;
      const std::size_t end = from + at + stop.size();
      if (best == kNowhere || (end > best) == last) best = end;
    }
    return best;
  }

  std::string_view text_;
  const Example& chat_;
  const TurnFormat& format_;
  const std::vector<std::string>& stops_;
  std::vector<Turn> turns_;
};

}  // namespace

int field_index(const RecordJson& message, const char* key) {
  const auto found = message.find(key);
  return found == message.end() ? -1 : static_cast<int>(std::distance(message.begin(), found));
}

TurnFormat TurnFormat::of(const ChatTemplate& chat, const RecordJson& variables) {
  Example probe = chat.start_of_probe();
  probe.variables.update(variables);
  try {
    const std::string awaiting = chat.render(probe, /*awaits_response=*/true).bytes;
    probe.add(kAssistant, "Here");
    const jinja::Text answered = chat.render(probe, /*awaits_response=*/false);
    const std::string_view text = answered.bytes;
    const std::vector<Turn> turns = turns_in(answered, 2);
    const std::optional<ByteSpan>& content = turns[1].own;
    if (!content || !turns[0].own) return {};
    const ByteSpan whole = turns[1].whole.value_or(ByteSpan{turns[0].own->end, text.size()});
    TurnFormat format{.closing = std::string(text.substr(content->end, whole.end - content->end))};
    if (shared_start(awaiting, text) >= whole.begin) format.header = awaiting.substr(whole.begin);
    format.has_opening = shared_start(awaiting, text) < content->begin;
    return format;
  } catch (const std::invalid_argument&) {
    return {};  // a record's own error says where
  }
}

std::vector<Response> find_responses(const jinja::Text& text, const Example& chat,
                                     const TurnFormat& format,
                                     const std::vector<std::string>& stops) {
  const ResponseFinder finder(text, chat, format, stops);
  std::vector<Response> found;
  for (std::size_t message = 0; message < chat.messages.size(); ++message) {
    if (chat.is_trained[message]) finder.add(message, found);
  }
  const auto overlap = [](const Response& one, const Response& next) {
    return one.span.end > next.span.begin;
  };
  if (std::ranges::adjacent_find(found, overlap) != found.end()) {
    throw std::invalid_argument(
        "the chat template prints the responses twice or out of order; name another in "
        "data.chat_template");
  }
  return found;
}

}  // namespace trainyard::data
