#include "data/tokenizer/word_cutter.h"

#include <cstdint>

#include "data/text/utf8.h"

namespace trainyard::data {
namespace {

constexpr unsigned kHashBits = 20;
constexpr std::uint32_t kAsciiCodes = 128;
constexpr std::size_t kAsciiPairs = std::size_t{kAsciiCodes} * kAsciiCodes;

// Its bytes as a number. SentencePiece reads its mark for a space as a space.
std::uint32_t code_of(std::string_view character) {
  constexpr std::uint32_t kSpaceMarkCode = 0xE29681;
  std::uint32_t code = 0;
  for (const unsigned char byte : character) code = (code << 8U) | byte;
  return code == kSpaceMarkCode ? ' ' : code;
}

inline std::uint32_t take_code(std::string_view& text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first >= kAsciiCodes) return code_of(take_character(text));
  text.remove_prefix(1);
  return first;
}

// ASCII's pairs lie together, so that they stay in the processor's cache.
std::size_t place_of_pair(std::uint64_t left, std::uint64_t right) {
  if ((left | right) < kAsciiCodes) return (left * kAsciiCodes) + right;
  return kAsciiPairs + ((((left << 32U) | right) * 0x9E3779B97F4A7C15U) >> (64 - kHashBits));
}

}  // namespace

WordCutter::WordCutter(bool only_before_spaces)
    : only_before_spaces_(only_before_spaces), joined_(kAsciiPairs + (1U << kHashBits)) {}

void WordCutter::add_token(std::string_view token) {
  if (token.empty()) return;
  for (std::uint32_t left = take_code(token); !token.empty();) {
    const std::uint32_t right = take_code(token);
    joined_[place_of_pair(left, right)] = 1;
    left = right;
  }
}

std::string_view WordCutter::take_word(std::string_view& text) const {
  std::string_view rest = text;
  for (std::uint32_t left = take_code(rest); !rest.empty();) {
    std::string_view after = rest;
    const std::uint32_t right = take_code(after);
    if (joined_[place_of_pair(left, right)] == 0 &&
        (!only_before_spaces_ || (rest[0] == ' ' && !after.empty() && after[0] != ' ')))
      break;
    left = right;
    rest = after;
  }
  const std::string_view word = text.substr(0, text.size() - rest.size());
  text = rest;
  return word;
}

}  // namespace trainyard::data
