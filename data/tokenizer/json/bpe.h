#pragma once

#include <array>
#include <unordered_map>

#include "data/tokenizer/codec.h"
#include "data/tokenizer/json/parsed_file.h"
#include "data/tokenizer/word_cutter.h"

namespace trainyard::data {

// Byte-pair encoding of one word, from the "model" of a tokenizer.json.
class Bpe {
 public:
  explicit Bpe(const ParsedTokenizerFile& file);

  void encode(std::string_view word, std::vector<Token>& tokens) const;
  [[nodiscard]] std::optional<Token> find(std::string_view name) const;
  // By id. An id that the vocabulary skips has an empty name.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  // For Gemma's and Llama 2's kind, whose pre-tokenizer leaves the text whole. None where a word's
  // ids may depend on what is around it.
  [[nodiscard]] std::optional<WordCutter> make_cutter() const;

 private:
  struct Merge {
    std::int32_t rank;
    Token result;
  };

  void read_vocabulary(const ParsedTokenizerFile& file);
  void read_merges(const ParsedTokenizerFile& file);
  [[nodiscard]] std::vector<Token> characters_of(std::string_view word) const;
  [[nodiscard]] const Merge* find_merge(Token left, Token right) const;

  std::vector<std::string> names_;
  std::unordered_map<std::string_view, Token> ids_;  // views of names_
  std::unordered_map<std::uint64_t, Merge> merges_;
  std::array<std::optional<Token>, 256> byte_tokens_;  // with byte fallback
  std::optional<Token> unknown_;
  bool fuses_unknown_ = false;
  bool prefers_whole_words_ = false;
};

}  // namespace trainyard::data
