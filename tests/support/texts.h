#pragma once

#include <array>
#include <string>

#include "data/sample_order.h"
#include "data/tokenizer/training.h"
#include "tests/support/temp_folder.h"

namespace trainyard {

// Made-up words with single spaces and no line break.
inline std::string babble(std::size_t bytes, std::uint64_t seed = 0) {
  constexpr std::array kSyllables{"ka", "to",  "mi",  "ren", "sul", "é",
                                  "po", "qua", "zin", "da",  " ",   " "};
  std::string text = "a";
  for (std::uint64_t counter = data::mix(seed); text.size() < bytes; ++counter) {
    const std::string_view next = kSyllables.at(data::mix(counter) % kSyllables.size());
    if (next != " " || text.back() != ' ') text += next;
  }
  return text + ".";
}

inline data::Tokenizer small_tokenizer() {
  static const data::Tokenizer trained = [] {
    TempFolder folder;
    data::Corpus corpus(
        {.train_files = {{folder.write("text", babble(20000))}}, .validation_fraction = 0.1});
    return data::train_tokenizer(corpus, {.vocabulary = 400, .sample_bytes = 1'000'000});
  }();
  return trained;
}

}  // namespace trainyard
