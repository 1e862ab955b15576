#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trainyard::jinja {

struct Lexeme {
  enum class Kind : std::uint8_t { kText, kString, kNumber, kName, kSymbol, kEnd };

  Kind kind = Kind::kEnd;
  std::string text;  // the symbols include {{ }} {% and %}
};

// A template's lexemes, with the white space around tags treated as transformers sets Jinja up:
// trim_blocks and lstrip_blocks. What is wrong throws std::invalid_argument.
class Lexer {
 public:
  explicit Lexer(std::string_view source);

  [[nodiscard]] const Lexeme& peek(std::size_t ahead = 0) const;
  Lexeme take();
  // These three are for names and symbols.
  [[nodiscard]] bool sees(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string take_name();
  [[noreturn]] void refuse_next() const;

 private:
  void add_text(std::string_view text, std::string_view tag, bool at_line_start);
  void read_tag(std::string_view& rest, std::string_view closer);

  std::vector<Lexeme> lexemes_;
  std::size_t next_ = 0;
};

}  // namespace trainyard::jinja
