#include "data/tokenizer/json/added_tokens.h"

#include "data/text/white_space.h"

namespace trainyard::data {

void AddedTokens::add(Entry entry) {
  if (entry.spelling.empty()) return;
  const unsigned char first = entry.spelling.front();
  by_first_byte_.at(first).push_back(std::move(entry));
}

const AddedTokens::Entry* AddedTokens::starting(std::string_view text) const {
  const Entry* longest = nullptr;
  for (const Entry& entry : by_first_byte_.at(static_cast<unsigned char>(text.front()))) {
    const bool is_longer = longest == nullptr || entry.spelling.size() > longest->spelling.size();
    if (is_longer && text.starts_with(entry.spelling)) longest = &entry;
  }
  return longest;
}

void AddedTokens::split(Stretch stretch, std::vector<Token>& tokens,
                        const StretchSink& between) const {
  for (std::size_t at = 0; at < stretch.text.size();) {
    const Entry* entry = starting(stretch.text.substr(at));
    if (entry == nullptr) {
      ++at;
      continue;
    }
    std::string_view before = stretch.text.substr(0, at);
    if (entry->takes_space_before) before = trim_end(before);
    if (!before.empty()) between({before, stretch.place});
    tokens.push_back(entry->id);
    stretch = {stretch.text.substr(at + entry->spelling.size())};
    if (entry->takes_space_after) stretch.text = trim_start(stretch.text);
    at = 0;
  }
  if (!stretch.text.empty()) between(stretch);
}

}  // namespace trainyard::data
