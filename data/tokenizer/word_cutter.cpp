#include "data/tokenizer/word_cutter.h"

#include <cstdint>

#include "data/text/utf8.h"

namespace trainyard::data {
namespace {

constexpr unsigned kPairBits = 21;

// Its bytes as a number. SentencePiece reads its mark for a space as a space.
std::uint32_t take_code(std::string_view& text) {
  constexpr std::uint32_t kSpaceMarkCode = 0xE29681;
  std::uint32_t code = 0;
  for (const unsigned char byte : take_character(text)) code = (code << 8U) | byte;
  return code == kSpaceMarkCode ? ' ' : code;
}

std::size_t place_of_pair(std::uint64_t left, std::uint64_t right) {
  return (((left << 32U) | right) * 0x9E3779B97F4A7C15U) >> (64 - kPairBits);
}

}  // namespace

WordCutter::WordCutter(bool only_before_spaces)
    : only_before_spaces_(only_before_spaces), joined_(1U << kPairBits) {}

void WordCutter::add_token(std::string_view token) {
  if (token.empty()) return;
  for (std::uint32_t left = take_code(token); !token.empty();) {
    const std::uint32_t right = take_code(token);
    joined_[place_of_pair(left, right)] = true;
    left = right;
  }
}

std::string_view WordCutter::take_word(std::string_view& text) const {
  const std::string_view whole = text;
  for (std::uint32_t left = take_code(text); !text.empty();) {
    std::string_view after = text;
    const std::uint32_t right = take_code(after);
    const bool may_cut =
        !only_before_spaces_ || (text[0] == ' ' && !after.empty() && after[0] != ' ');
    if (may_cut && !joined_[place_of_pair(left, right)]) break;
    left = right;
    text = after;
  }
  return whole.substr(0, whole.size() - text.size());
}

}  // namespace trainyard::data
