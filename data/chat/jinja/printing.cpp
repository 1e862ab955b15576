#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "data/chat/jinja/values.h"
#include "data/text/utf8.h"

namespace trainyard::jinja {
namespace {

std::string number_text(const Value& number) {
  if (const std::int64_t* integer = number.integer()) return std::to_string(*integer);
  const std::string digits = fmt::format("{}", real_of(number));
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

bool is_printable(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(static_cast<std::int32_t>(character));
  return character == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

// `escape` gives the spelling of a character that has no short one, or nothing to keep it.
template <class Escape>
Text quoted(const Text& text, char quote, std::string_view with_short_forms, const Escape& escape) {
  constexpr std::string_view kCharacters = "\n\r\t\b\f";
  constexpr std::string_view kLetters = "nrtbf";
  std::string spelled{quote};
  for (std::string_view rest = text.bytes; !rest.empty();) {
    const char32_t code_point = data::first_character(rest).code_point;
    const std::string_view character = data::take_character(rest);
    if (character[0] == quote || character[0] == '\\') {
      spelled += {'\\', character[0]};
    } else if (with_short_forms.find(character[0]) != std::string_view::npos) {
      spelled += {'\\', kLetters[kCharacters.find(character[0])]};
    } else if (const std::string escaped = escape(static_cast<std::uint32_t>(code_point));
               !escaped.empty()) {
      spelled += escaped;
    } else {
      spelled += character;
    }
  }
  return text.rewritten(spelled + quote);
}

// What differs between Python's repr() and json.dumps().
struct Style {
  bool is_json = false;
  bool only_ascii = false;
  bool sorts_keys = false;
  std::optional<std::string> indent;
  std::string comma = ", ";
  std::string colon = ": ";
};

class Writer {
 public:
  Writer(Style style, Text& out) : style_(std::move(style)), out_(out) {}

  void write(const Value& value, int depth = 0) {
    if (const Text* text = value.text()) {
      out_ += style_.is_json ? json_string(*text) : python_string(*text);
    } else if (const Values* list = value.list()) {
      write_items("[]", *list, depth, [&](const Value& item) { write(item, depth + 1); });
    } else if (const Fields* mapping = value.mapping()) {
      Fields fields = *mapping;
      if (style_.sorts_keys) std::ranges::sort(fields, {}, &Fields::value_type::first);
      write_items("{}", fields, depth, [&](const auto& field) {
        write(field.first);
        out_ += style_.colon;
        write(field.second, depth + 1);
      });
    } else {
      out_ += scalar(value);
    }
  }

 private:
  [[nodiscard]] std::string scalar(const Value& value) const {
    if (value.is_none()) return style_.is_json ? "null" : "None";
    if (value.truth() && style_.is_json) return is_true(value) ? "true" : "false";
    if (value.truth()) return is_true(value) ? "True" : "False";
    if (value.is_number()) return number_text(value);
    throw std::invalid_argument(fmt::format("it cannot print {} here", value.kind()));
  }

  [[nodiscard]] Text json_string(const Text& text) const {
    return quoted(text, '"', "\n\r\t\b\f", [&](std::uint32_t code) -> std::string {
      if (code >= ' ' && (code < 0x7F || !style_.only_ascii)) return "";
      if (code < 0x10000) return fmt::format("\\u{:04x}", code);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10U), 0xDC00 + (code & 0x3FFU));
    });
  }

  static Text python_string(const Text& text) {
    const auto has = [&](char quote) { return text.bytes.find(quote) != std::string::npos; };
    return quoted(text, has('\'') && !has('"') ? '"' : '\'', "\n\r\t", [](std::uint32_t code) {
      if (is_printable(code)) return std::string();
      if (code < 0x100) return fmt::format("\\x{:02x}", code);
      return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
    });
  }

  void new_line(int depth) {
    if (!style_.indent) return;
    out_ += "\n";
    for (; depth > 0; --depth) out_ += *style_.indent;
  }

  template <class Items, class WriteOne>
  void write_items(std::string_view brackets, const Items& items, int depth,
                   const WriteOne& write_one) {
    out_ += brackets.substr(0, 1);
    for (const auto& item : items) {
      if (&item != &items.front()) out_ += style_.comma;
      new_line(depth + 1);
      write_one(item);
    }
    if (!items.empty()) new_line(depth);
    out_ += brackets.substr(1);
  }

  Style style_;
  Text& out_;
};

}  // namespace

void print(const Value& value, Text& out) {
  if (const Text* text = value.text()) {
    out += *text;
  } else if (value.is_defined()) {
    Writer({}, out).write(value);
  }
}

Text text_of(const Value& value) {
  if (const Text* text = value.text()) return *text;
  Text out;
  print(value, out);
  return out;
}

// With the arguments of transformers' filter, which takes the place of Jinja's.
Text to_json(const Value& value, const Arguments& arguments) {
  Style style{.is_json = true,
              .only_ascii = is_true(arguments.get(0, "ensure_ascii")),
              .sorts_keys = is_true(arguments.get(3, "sort_keys"))};
  if (const Value indent = arguments.get(1, "indent", nullptr); !indent.is_none()) {
    style.indent = string_of(indent.text() ? indent : combine("*", " ", indent)).bytes;
    style.comma = ",";
  }
  if (const Value separators = arguments.get(2, "separators"); is_true(separators)) {
    style.comma = string_of(look_up(separators, std::int64_t{0})).bytes;
    style.colon = string_of(look_up(separators, std::int64_t{1})).bytes;
  }
  Text out;
  Writer(style, out).write(value);
  return out;
}

}  // namespace trainyard::jinja
