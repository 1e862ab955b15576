#include "data/chat/jinja/lexer.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <stdexcept>

#include "data/text/regex.h"
#include "data/text/utf8.h"
#include "data/text/white_space.h"

namespace trainyard::jinja {
namespace {

using Kind = Lexeme::Kind;

std::string_view take_front(std::string_view& rest, std::size_t bytes) {
  const std::string_view front = rest.substr(0, bytes);
  rest.remove_prefix(front.size());
  return front;
}

std::string take_escape(std::string_view& rest) {
  constexpr std::string_view kLetters = "ntrbfva\\'\"";
  constexpr std::string_view kMeanings = "\n\t\r\b\f\v\a\\'\"";
  const char letter = take_front(rest, 1)[0];
  if (const std::size_t at = kLetters.find(letter); at != std::string_view::npos)
    return {kMeanings[at]};
  if (letter == '\n') return "";
  if (letter != 'u' && letter != 'U' && letter != 'x') return {'\\', letter};
  const std::string_view digits = take_front(rest, letter == 'x' ? 2 : (letter == 'u' ? 4 : 8));
  std::uint32_t code_point = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), code_point, 16);
  if (code_point > 0x10FFFF || (code_point >= 0xD800 && code_point < 0xE000) ||
      digits.find_first_not_of("0123456789abcdefABCDEF") != std::string_view::npos)
    throw std::invalid_argument("an escape in a string is no character");
  return data::utf8_of(code_point);
}

std::string take_string(std::string_view& rest) {
  const char quote = take_front(rest, 1)[0];
  std::string text;
  while (rest.size() > 1 && rest[0] != quote) {
    const char byte = take_front(rest, 1)[0];
    text += byte == '\\' ? take_escape(rest) : std::string{byte};
  }
  if (!take_front(rest, 1).starts_with(quote))
    throw std::invalid_argument("a string is not closed");
  return text;
}

Lexeme take_lexeme(std::string_view& rest) {
  const auto take_while = [&](auto belongs) {
    return std::string(take_front(rest, std::ranges::find_if_not(rest, belongs) - rest.begin()));
  };
  const auto is_digit = [](unsigned char c) { return std::isdigit(c) != 0; };
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (rest[0] == '"' || rest[0] == '\'') return {Kind::kString, take_string(rest)};
  if (is_digit(rest[0])) {
    std::string digits = take_while(is_digit);
    if (rest.size() > 1 && rest[0] == '.' && is_digit(rest[1])) {
      digits += take_front(rest, 1);
      digits += take_while(is_digit);
    }
    return {Kind::kNumber, digits};
  }
  if (in_name(rest[0])) return {Kind::kName, take_while(in_name)};
  for (const char* pair : {"==", "!=", "<=", ">=", "//"}) {
    if (rest.starts_with(pair)) return {Kind::kSymbol, std::string(take_front(rest, 2))};
  }
  return {Kind::kSymbol, std::string(data::take_character(rest))};
}

}  // namespace

Lexer::Lexer(std::string_view source) {
  const std::string unified = data::replace_all(source, "\r\n", "\n");
  std::string_view rest = unified;
  if (rest.ends_with('\n')) rest.remove_suffix(1);
  while (!rest.empty()) {
    const bool at_line_start = rest.data() == unified.data() || *(rest.data() - 1) == '\n';
    const std::string_view text =
        take_front(rest, std::min({rest.find("{{"), rest.find("{%"), rest.find("{#")}));
    add_text(text, rest, at_line_start);
    if (rest.empty()) break;

    const char kind = rest[1];
    rest.remove_prefix(rest.substr(2).starts_with('-') || rest.substr(2).starts_with('+') ? 3 : 2);
    if (kind == '#') {
      const std::size_t end = rest.find("#}");
      if (end == std::string_view::npos) throw std::invalid_argument("a comment is not closed");
      rest.remove_prefix(rest.substr(0, end).ends_with('-') ? end - 1 : end);
    } else {
      lexemes_.push_back({Kind::kSymbol, {'{', kind}});
      read_tag(rest, kind == '{' ? "}}" : "%}");
    }
    const bool trims = rest.starts_with('-');
    const bool keeps = rest.starts_with('+');
    rest.remove_prefix(trims || keeps ? 3 : 2);
    if (trims) rest = data::trim_start(rest);
    if (kind != '{' && !keeps && rest.starts_with('\n')) rest.remove_prefix(1);
  }
  lexemes_.emplace_back();
}

void Lexer::add_text(std::string_view text, std::string_view tag, bool at_line_start) {
  const std::string_view sign = tag.substr(std::min<std::size_t>(2, tag.size()), 1);
  const std::string_view unindented = text.substr(0, text.find_last_not_of(" \t") + 1);
  const bool tag_starts_line = unindented.empty() ? at_line_start : unindented.ends_with('\n');
  if (sign == "-") {
    text = data::trim_end(text);
  } else if (!tag.empty() && tag[1] != '{' && sign != "+" && tag_starts_line) {
    text = unindented;
  }
  if (!text.empty()) lexemes_.push_back({Kind::kText, std::string(text)});
}

// Stops before the closer, or before the sign that precedes it.
void Lexer::read_tag(std::string_view& rest, std::string_view closer) {
  constexpr std::size_t kMostLexemes = 1000;  // which also bounds a chain of operators
  const std::size_t first = lexemes_.size();
  int open_braces = 0;
  for (rest = data::trim_start(rest);; rest = data::trim_start(rest)) {
    if (rest.empty()) throw std::invalid_argument("a tag is not closed");
    if (open_braces == 0 &&
        rest.substr(rest[0] == '-' || rest[0] == '+' ? 1 : 0).starts_with(closer))
      break;
    open_braces += static_cast<int>(rest[0] == '{') - static_cast<int>(rest[0] == '}');
    lexemes_.push_back(take_lexeme(rest));
    if (lexemes_.size() - first > kMostLexemes) throw std::invalid_argument("a tag is too long");
  }
  lexemes_.push_back({Kind::kSymbol, std::string(closer)});
}

const Lexeme& Lexer::peek(std::size_t ahead) const {
  return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)];
}

Lexeme Lexer::take() {
  Lexeme lexeme = peek();
  ++next_;
  return lexeme;
}

bool Lexer::sees(std::string_view word, std::size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Kind::kName || lexeme.kind == Kind::kSymbol) && lexeme.text == word;
}

bool Lexer::accept(std::string_view word) {
  if (!sees(word)) return false;
  ++next_;
  return true;
}

void Lexer::expect(std::string_view word) {
  if (!accept(word)) refuse_next();
}

std::string Lexer::take_name() {
  if (peek().kind != Kind::kName) refuse_next();
  return take().text;
}

void Lexer::refuse_next() const {
  throw std::invalid_argument(peek().kind == Kind::kEnd
                                  ? "it ends inside a block"
                                  : "\"" + peek().text + "\" is misplaced or not supported");
}

}  // namespace trainyard::jinja
