#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/corpus/utf8.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace trainyard::data {

using Token = std::int32_t;

constexpr const char* kTokenizerFile = "tokenizer.model";

// A SentencePiece model. Copies are cheap, and any number of threads may encode at once.
class Tokenizer {
 public:
  // `origin` names the model in errors.
  Tokenizer(std::string serialized, const std::string& origin);
  static Tokenizer load(const std::filesystem::path& file);
  void save(const std::filesystem::path& file) const;

  // Appends the tokens of valid UTF-8, with no special ones. A text that `continues` another gets
  // no leading space from a model that would add one.
  void encode(std::string_view text, std::vector<Token>& tokens, bool continues = false) const;
  [[nodiscard]] std::vector<Token> encode(std::string_view text) const;
  [[nodiscard]] std::string decode(std::span<const Token> tokens) const;

  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] Token end_of_text() const;
  [[nodiscard]] const std::string& fingerprint() const;

 private:
  friend class TextStream;
  struct Model;

  std::shared_ptr<const Model> model_;
};

// Decodes token by token. Joined, its parts equal Tokenizer::decode of all the tokens.
class TextStream {
 public:
  explicit TextStream(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  // Only whole characters: the rest waits for the next token.
  std::string push(Token token);
  std::string finish();

 private:
  Tokenizer tokenizer_;
  Utf8Stream characters_;
  bool at_start_ = true;
};

}  // namespace trainyard::data
