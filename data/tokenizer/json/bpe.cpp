#include "data/tokenizer/json/bpe.h"

#include <fmt/format.h>

#include <algorithm>
#include <queue>

#include "data/text/utf8.h"
#include "data/tokenizer/json/parts.h"

namespace trainyard::data {
namespace {

using Json = nlohmann::json;

constexpr Token kGone = -1;

std::uint64_t key_of(Token left, Token right) {
  return (std::uint64_t{static_cast<std::uint32_t>(left)} << 32U) |
         static_cast<std::uint32_t>(right);
}

void check_options(const Json& model) {
  const std::string type = model.value("type", model.contains("merges") ? "BPE" : "without merges");
  if (type != "BPE") refuse_unsupported("the model " + type);
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json value = model.value(option, Json());
    if (!value.is_null() && value != Json("") && value != 0) refuse_unsupported(option);
  }
}

}  // namespace

Bpe::Bpe(const ParsedTokenizerFile& file) {
  const Json& model = file.fields().at("model");
  check_options(model);
  fuses_unknown_ = model.value("fuse_unk", false);
  prefers_whole_words_ = model.value("ignore_merges", false);
  read_vocabulary(file);
  read_merges(file);
  if (const Json name = model.value("unk_token", Json()); !name.is_null())
    unknown_ = find(name.get<std::string>());
  if (!model.value("byte_fallback", false)) return;
  for (std::size_t byte = 0; byte < byte_tokens_.size(); ++byte)
    byte_tokens_.at(byte) = find(fmt::format("<0x{:02X}>", byte));
}

// Vocabularies from tiktoken may skip a few ids before their special tokens.
void Bpe::read_vocabulary(const ParsedTokenizerFile& file) {
  const std::size_t count = file.token_count();
  names_.reserve(count);
  file.for_each_token([&](std::string_view name, const Json& id) {
    const std::size_t at = id.is_number_unsigned() ? id.get<std::size_t>() : SIZE_MAX;
    if (at >= 2 * count || (at < names_.size() && !names_[at].empty())) {
      throw std::invalid_argument(
          fmt::format("the {} tokens must have the ids from 0 up, each once, but {} has {}", count,
                      Json(name).dump(), id.dump()));
    }
    if (at >= names_.size()) names_.resize(at + 1);
    names_[at] = name;
  });
  ids_.reserve(count);
  for (Token id = 0; id < std::ssize(names_); ++id) {
    if (!names_[id].empty()) ids_[names_[id]] = id;
  }
}

void Bpe::read_merges(const ParsedTokenizerFile& file) {
  merges_.reserve(2 * names_.size());
  std::int32_t rank = 0;
  std::string joined;
  file.for_each_merge([&](std::string_view left, std::string_view right) {
    const std::array tokens{find(left), find(right), find(joined.assign(left).append(right))};
    if (!tokens[0] || !tokens[1] || !tokens[2]) {
      throw std::invalid_argument(fmt::format("the merge {} has a token that vocab lacks",
                                              Json::array({left, right}).dump()));
    }
    merges_[key_of(*tokens[0], *tokens[1])] = {rank++, *tokens[2]};
  });
}

// The cutter sees characters, so none may be dropped or fused as unknown, and no byte be merged.
std::optional<WordCutter> Bpe::make_cutter() const {
  if (prefers_whole_words_) return std::nullopt;
  std::vector<bool> is_byte(names_.size());
  for (const std::optional<Token> token : byte_tokens_) {
    if (!token) return std::nullopt;
    is_byte[*token] = true;
  }
  for (const auto& [key, merge] : merges_) {
    if (is_byte[key >> 32U] || is_byte[static_cast<std::uint32_t>(key)]) return std::nullopt;
  }
  WordCutter cutter(/*only_before_spaces=*/false);
  for (const std::string& name : names_) cutter.add_token(name);
  return cutter;
}

std::optional<Token> Bpe::find(std::string_view name) const {
  const auto found = ids_.find(name);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

const Bpe::Merge* Bpe::find_merge(Token left, Token right) const {
  const auto found = merges_.find(key_of(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

// Without an unknown token, a character that the vocabulary lacks is dropped, as `tokenizers` does.
std::vector<Token> Bpe::characters_of(std::string_view word) const {
  const auto as_byte = [&](unsigned char byte) { return byte_tokens_.at(byte); };
  std::vector<Token> symbols;
  symbols.reserve(word.size());
  while (!word.empty()) {
    const std::string_view character = take_character(word);
    if (const std::optional<Token> token = find(character)) {
      symbols.push_back(*token);
    } else if (std::ranges::all_of(character,
                                   [&](char byte) { return as_byte(byte).has_value(); })) {
      for (const char byte : character) symbols.push_back(*as_byte(byte));
    } else if (unknown_ && !(fuses_unknown_ && !symbols.empty() && symbols.back() == unknown_)) {
      symbols.push_back(*unknown_);
    }
  }
  return symbols;
}

// The merge of the lowest rank goes first, and of those the leftmost. A heap keeps that quick for
// long words.
void Bpe::encode(std::string_view word, std::vector<Token>& tokens) const {
  if (const auto whole = prefers_whole_words_ ? find(word) : std::nullopt) {
    tokens.push_back(*whole);
    return;
  }
  std::vector<Token> symbols = characters_of(word);
  const auto count = static_cast<std::int32_t>(symbols.size());
  struct Neighbours {
    std::int32_t previous;
    std::int32_t next;
  };
  std::vector<Neighbours> around(count);
  for (std::int32_t at = 0; at < count; ++at) around[at] = {at - 1, at + 1};
  const auto merge_at = [&](std::int32_t at) {
    return at < 0 || around[at].next == count ? nullptr
                                              : find_merge(symbols[at], symbols[around[at].next]);
  };
  using Candidate = std::pair<std::int32_t, std::int32_t>;  // rank and place
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto consider = [&](std::int32_t at) {
    if (const Merge* merge = merge_at(at)) candidates.emplace(merge->rank, at);
  };
  for (std::int32_t at = 0; at < count; ++at) consider(at);

  while (!candidates.empty()) {
    const auto [rank, at] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(at);
    if (merge == nullptr || merge->rank != rank) continue;  // another has come between
    const std::int32_t right = around[at].next;
    symbols[at] = merge->result;
    symbols[right] = kGone;
    around[at].next = around[right].next;
    if (around[at].next < count) around[around[at].next].previous = at;
    consider(around[at].previous);
    consider(at);
  }
  std::ranges::remove_copy(symbols, std::back_inserter(tokens), kGone);
}

}  // namespace trainyard::data
