#pragma once

#include <array>
#include <map>

#include "data/tokenizer/codec.h"
#include "data/tokenizer/json/text_steps.h"

namespace trainyard::data {

// Tokens that are found in the text as they are spelled, before anything is split or merged.
class AddedTokens {
 public:
  struct Entry {
    std::string spelling;
    Token id = 0;
    bool takes_space_before = false;
    bool takes_space_after = false;
  };

  void add(Entry entry);
  // The leftmost goes first, and there the longest. `between` gets the text around them.
  void split(Stretch stretch, std::vector<Token>& tokens, const StretchSink& between) const;

 private:
  struct Node {
    std::map<char, std::size_t> next;  // into trie_
    std::optional<Entry> entry;
  };

  [[nodiscard]] const Entry* starting(std::string_view text) const;

  // Gemma 3 has thousands of added tokens that start with "<".
  std::vector<Node> trie_ = std::vector<Node>(1);
  std::array<bool, 256> is_first_byte_{};
};

}  // namespace trainyard::data
