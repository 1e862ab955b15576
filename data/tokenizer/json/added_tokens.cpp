#include "data/tokenizer/json/added_tokens.h"

#include "data/text/white_space.h"

namespace trainyard::data {

void AddedTokens::add(Entry entry) {
  if (entry.spelling.empty()) return;
  is_first_byte_.at(static_cast<unsigned char>(entry.spelling.front())) = true;
  std::size_t node = 0;
  for (const char byte : entry.spelling) {
    node = trie_[node].next.try_emplace(byte, trie_.size()).first->second;
    if (node == trie_.size()) trie_.emplace_back();
  }
  if (!trie_[node].entry) trie_[node].entry = std::move(entry);
}

const AddedTokens::Entry* AddedTokens::starting(std::string_view text) const {
  if (!is_first_byte_.at(static_cast<unsigned char>(text.front()))) return nullptr;
  const Entry* longest = nullptr;
  const Node* node = &trie_.front();
  for (const char byte : text) {
    const auto next = node->next.find(byte);
    if (next == node->next.end()) break;
    node = &trie_[next->second];
    if (node->entry) longest = &*node->entry;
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
