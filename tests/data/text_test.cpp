#include <gmock/gmock.h>

#include "data/text/utf8.h"
#include "data/text/white_space.h"

namespace trainyard::data {
namespace {

// "?" stands for U+FFFD.
TEST(Utf8, EachMaximalSubpartIsReplacedOnceWhereverTheChunksEnd) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"é\xF1\x80\x80\xE1\x80\xC2z\x80", "é???z?"},
      {"\xC0\xAF\xE0\x80\xBF", "?????"},  // overlong
      {"\xED\xA0\x80\xED\x9F", "????"},   // a surrogate, and the start of U+D7C0
      {"\xF4\x90\x80\xFF", "????"},       // past U+10FFFF
      {"😀\xF0\x9F\x98", "😀?"}};
  for (const auto& [bytes, marked] : cases) {
    std::string expected;
    for (const char byte : marked) expected += byte == '?' ? "\uFFFD" : std::string{byte};
    EXPECT_EQ(Utf8Stream().push(bytes, true).first_invalid, marked.find('?'));
    for (std::size_t cut = 0; cut <= bytes.size(); ++cut) {
      Utf8Stream stream;
      const std::string first = stream.push(bytes.substr(0, cut), false).text;
      EXPECT_EQ(first + stream.push(bytes.substr(cut), true).text, expected) << cut;
    }
  }
}

TEST(WhiteSpace, IsUnicodesProperty) {
  std::u32string spaces;
  for (char32_t code_point = 0; code_point < 0x10000; ++code_point) {
    const std::string character = utf8_of(code_point);
    ASSERT_EQ(trim_start(character), trim_end(character));
    if (trim_end(character).empty()) spaces += code_point;
  }
  EXPECT_EQ(spaces,
            U"\t\n\v\f\r \x85\u00A0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008"
            U"\u2009\u200A\u2028\u2029\u202F\u205F\u3000");
  EXPECT_EQ(trim("\u3000 a \x85\n"), "a \x85");
}

}  // namespace
}  // namespace trainyard::data
