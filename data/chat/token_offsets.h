#pragma once

#include "data/tokenizer/tokenizer.h"

namespace trainyard::data {

// For each of the rising byte offsets into a text, how many of its tokens lie wholly before it.
// A tokenizer may normalize characters and add or strip spaces, so the tokens need not spell the
// text exactly. It takes time in proportion to the text.
std::vector<std::size_t> tokens_before(const Tokenizer& tokenizer, std::string_view text,
                                       std::span<const Token> tokens,
                                       const std::vector<std::size_t>& offsets);

}  // namespace trainyard::data
