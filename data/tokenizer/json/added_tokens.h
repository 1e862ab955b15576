#pragma once

#include <array>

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
  [[nodiscard]] const Entry* starting(std::string_view text) const;

  std::array<std::vector<Entry>, 256> by_first_byte_;
};

}  // namespace trainyard::data
