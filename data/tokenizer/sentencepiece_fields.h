#pragma once

#include <set>
#include <string_view>

#include "data/tokenizer/codec.h"

namespace trainyard::data {

// What a serialized model holds, and the library's installed headers give no way to ask for.
struct SentencePieceFields {
  static constexpr std::uint64_t kUnigram = 1;
  static constexpr std::uint64_t kBpe = 2;

  // Of a model that the library has loaded. The bytes must outlive this.
  explicit SentencePieceFields(std::string_view serialized);

  std::uint64_t kind = kUnigram;
  bool puts_spaces_last = false;
  std::string_view character_map;
  bool adds_leading_space = true;
  bool removes_extra_spaces = true;
  std::set<Token> user_defined;
};

}  // namespace trainyard::data
