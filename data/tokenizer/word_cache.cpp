#include "data/tokenizer/word_cache.h"

#include "data/storage/content_hash.h"

namespace trainyard::data {

WordCache::Slot& WordCache::slot_for(std::string_view word) {
  constexpr std::size_t kSlots = 1U << 19U;
  constexpr std::size_t kMostBytes = 1U << 22U;  // of words and tokens
  if (slots_.empty() || words_ > kSlots / 2 ||
      text_.size() + (tokens_.size() * sizeof(Token)) > kMostBytes) {
    slots_.assign(kSlots, {});
    text_.clear();
    tokens_.clear();
    words_ = 0;
  }
  for (std::uint64_t at = hash_to_number(word);; ++at) {
    Slot& slot = slots_[at % kSlots];
    if (slot.bytes == 0 || std::string_view(text_).substr(slot.first_byte, slot.bytes) == word)
      return slot;
  }
}

}  // namespace trainyard::data
