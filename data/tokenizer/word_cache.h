#pragma once

#include <algorithm>

#include "data/tokenizer/codec.h"

namespace trainyard::data {

// The tokens of recent words, for one tokenizer and one thread at a time. Most of a text is words
// that it has had before. A full cache starts over, so it stays at about 10 MB.
class WordCache {
 public:
  // Appends the word's tokens, which `encode(word, tokens)` appends if they are not known.
  template <class Encode>
  void append(std::string_view word, std::vector<Token>& tokens, const Encode& encode) {
    if (word.empty() || word.size() > kLongestWord) return encode(word, tokens);
    Slot& slot = slot_for(word);
    if (slot.bytes == 0) {
      const std::size_t first = tokens_.size();
      encode(word, tokens_);
      slot = {static_cast<std::uint32_t>(text_.size()), static_cast<std::uint32_t>(first),
              static_cast<std::uint16_t>(word.size()),
              static_cast<std::uint16_t>(tokens_.size() - first)};
      text_ += word;
      ++words_;
    }
    std::copy_n(tokens_.begin() + slot.first_token, slot.tokens, std::back_inserter(tokens));
  }

 private:
  static constexpr std::size_t kLongestWord = 256;

  struct Slot {
    std::uint32_t first_byte = 0;
    std::uint32_t first_token = 0;
    std::uint16_t bytes = 0;  // 0 while it is free
    std::uint16_t tokens = 0;
  };

  // The one that holds the word, or a free one.
  Slot& slot_for(std::string_view word);

  std::vector<Slot> slots_;
  std::string text_;
  std::vector<Token> tokens_;
  std::size_t words_ = 0;
};

}  // namespace trainyard::data
