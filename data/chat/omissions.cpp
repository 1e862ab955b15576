#include "data/chat/omissions.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "data/chat/responses.h"
#include "data/text/utf8.h"
#include "data/text/white_space.h"

namespace trainyard::data {
namespace {

struct FieldUse {
  std::size_t bytes = 0;
  ByteSpan hull{SIZE_MAX, 0};
  std::set<int> items;
};

bool holds_text(const RecordJson& value) {
  if (value.is_string()) return !trim(value.get_ref<const std::string&>()).empty();
  return value.is_structured() && std::ranges::any_of(value, holds_text);
}

std::string without_spaces(std::string_view text) {
  std::string kept;
  for (text = trim_start(text); !text.empty(); text = trim_start(text))
    kept += take_character(text);
  return kept;
}

// A template may trim a text, or take it apart at tags that it then prints itself.
bool is_whole(const std::string& field, const FieldUse& use, std::string_view text) {
  constexpr std::size_t kLongestTags = 64;
  if (use.bytes >= trim(field).size()) return true;
  if (use.bytes == 0) return false;
  const std::size_t begin = use.hull.begin - std::min(use.hull.begin, kLongestTags);
  const std::string around =
      Utf8Stream().push(text.substr(begin, use.hull.end + kLongestTags - begin), true).text;
  return without_spaces(around).find(without_spaces(field)) != std::string::npos;
}

class PrintCheck {
 public:
  PrintCheck(const jinja::Text& text, const ChatTemplate& source)
      : text_(text.bytes), source_(source) {
    for (const jinja::Mark& mark : text.marks) {
      FieldUse& use = uses_[{mark.message, mark.field}];
      use.bytes += mark.end - mark.begin;
      use.hull = {std::min(use.hull.begin, mark.begin), std::max(use.hull.end, mark.end)};
      if (mark.item >= 0) use.items.insert(mark.item);
    }
  }

  // Returns the bytes of its text that are printed.
  std::int64_t check_message(const RecordJson& message, int index) {
    const std::string role = message["role"];
    std::size_t bytes = 0;
    int field = 0;
    for (const auto& [key, value] : message.items()) {
      const FieldUse& use = uses_[{index, field++}];
      if (key == "role" || value.empty()) continue;
      if (key == "tool_calls") check_calls(value.size(), use.items.size());
      const bool is_all_there =
          value.is_string() && is_whole(value.get_ref<const std::string&>(), use, text_);
      bytes += is_all_there ? value.get_ref<const std::string&>().size() : use.bytes;
      if (is_all_there || (!value.is_string() && use.bytes > 0)) continue;
      if (use.bytes > 0) {
        warnings.insert(
            fmt::format(R"(the chat template drops a part of the {}'s "{}")", role, key));
      } else if (holds_text(value) || !source_.mentions(key)) {
        note_left_out(role, key, use.hull.begin != SIZE_MAX || message.contains("tool_calls"));
      }
    }
    return static_cast<std::int64_t>(bytes);
  }

  void check_tools(const RecordJson& variables) {
    if (variables.contains("tools") &&
        uses_[{jinja::kNoMessage, field_index(variables, "tools")}].bytes == 0)
      warnings.insert(
          R"(the chat template leaves out the record's "tools"; name one that has tools in data.chat_template)");
  }

  std::set<std::string> warnings;

 private:
  static void check_calls(std::size_t made, std::size_t printed) {
    if (printed == made) return;
    throw std::invalid_argument(
        fmt::format("the chat template prints {}; name one that does in data.chat_template",
                    printed == 0 ? "no tool calls" : "not all of a message's tool calls"));
  }

  // `has_turn` is for a content that is cut down to nothing, or that stands beside a call.
  void note_left_out(const std::string& role, const std::string& key, bool has_turn) {
    // Some models have no use for a system message.
    if (key == "content" && role != "system" && !has_turn) {
      throw std::invalid_argument(fmt::format(
          R"(the chat template leaves out a message with the role "{}"; fix that, or data.chat_template)",
          role));
    }
    warnings.insert(fmt::format(R"(the chat template leaves out the {}'s "{}")", role, key));
  }

  std::string_view text_;
  const ChatTemplate& source_;
  std::map<std::pair<int, int>, FieldUse> uses_;  // by message and field
};

}  // namespace

Printed check_printed(const jinja::Text& text, const Example& chat, const ChatTemplate& source) {
  PrintCheck check(text, source);
  Printed printed;
  for (std::size_t index = 0; index < chat.messages.size(); ++index) {
    const std::int64_t bytes = check.check_message(chat.messages[index], static_cast<int>(index));
    if (chat.is_trained[index]) printed.response_bytes += bytes;
  }
  check.check_tools(chat.variables);
  printed.warnings.assign(check.warnings.begin(), check.warnings.end());
  return printed;
}

}  // namespace trainyard::data
