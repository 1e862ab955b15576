#pragma once

#include <array>
#include <nlohmann/json_fwd.hpp>
#include <unordered_map>

#include "data/tokenizer/codec.h"

namespace trainyard::data {

// Byte-pair encoding of one word, from the "model" of a tokenizer.json.
class Bpe {
 public:
  explicit Bpe(const nlohmann::json& model);

  void encode(std::string_view word, std::vector<Token>& tokens) const;
  [[nodiscard]] std::optional<Token> find(std::string_view name) const;
  // By id.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

 private:
  struct Merge {
    std::int32_t rank;
    Token result;
  };

  void read_vocabulary(const nlohmann::json& vocabulary);
  void read_merges(const nlohmann::json& merges);
  [[nodiscard]] std::vector<Token> characters_of(std::string_view word) const;
  [[nodiscard]] const Merge* find_merge(Token left, Token right) const;

  std::vector<std::string> names_;
  std::unordered_map<std::string_view, Token> ids_;  // views of names_
  std::unordered_map<std::uint64_t, Merge> merges_;
  std::array<std::optional<Token>, 256> byte_tokens_;  // with byte fallback
  std::optional<Token> unknown_;
  bool fuses_unknown_;
  bool prefers_whole_words_;
};

}  // namespace trainyard::data
