#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace trainyard::data {

// Cuts a text between characters that stand side by side in no token. No merge crosses such a
// place, so BPE gives the parts the ids that it gives the whole.
class WordCutter {
 public:
  // For a model that puts a space before each text, a word must start with a space of its own.
  explicit WordCutter(bool only_before_spaces);

  // As the text spells it, with real spaces.
  void add_token(std::string_view token);
  // Removes the first word from valid UTF-8 that has one.
  std::string_view take_word(std::string_view& text) const;

 private:
  bool only_before_spaces_;
  std::vector<std::uint8_t> joined_;  // by a hash of the pair; a collision only costs a cut
};

}  // namespace trainyard::data
