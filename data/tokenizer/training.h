#pragma once

#include <cstdint>
#include <stdexcept>

#include "data/corpus/corpus.h"
#include "data/tokenizer/tokenizer.h"

namespace trainyard::data {

struct TokenizerRecipe {
  std::int64_t vocabulary = 0;
  std::int64_t sample_bytes = 0;
};

// The vocabulary does not suit the corpus. The message gives a size that would.
struct UnsuitableVocabulary : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Lossless BPE with byte fallback, from an even sample of the training split.
Tokenizer train_tokenizer(Corpus& corpus, const TokenizerRecipe& recipe);

}  // namespace trainyard::data
