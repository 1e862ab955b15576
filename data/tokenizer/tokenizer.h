#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "data/text/utf8.h"
#include "data/tokenizer/codec.h"

namespace trainyard::data {

// What a model folder says about its tokens, besides how text becomes them.
struct Conventions {
  Token begin = 0;  // BOS: the context of a text that has no other
  Token end = 0;    // EOS
  std::optional<Token> padding;
  std::vector<Token> stops;  // of generation; `end` is the first
  std::string chat_template;
  // JSON objects, or empty: the fields of tokenizer_config.json and generation_config.json that
  // mean nothing to us, and are passed on.
  std::string other_settings;
  std::string other_generation_settings;
};

// Copies are cheap, and any number of threads may encode at once.
class Tokenizer {
 public:
  Tokenizer(std::shared_ptr<const Codec> codec, Conventions conventions);
  // From a SentencePiece model, a tokenizer.json or a model folder. Throws std::invalid_argument.
  // `base` has the model's and generation's configs if that folder lacks them, as an adapter's may.
  static Tokenizer load(const std::filesystem::path& file_or_folder,
                        const std::filesystem::path& base = {});
  static bool lies_in(const std::filesystem::path& folder);
  // As the files of a Hugging Face folder.
  void save(const std::filesystem::path& folder) const;
  // The text of its tokenizer.json.
  [[nodiscard]] std::string as_json() const { return codec_->files().at(kTokenizerJsonFile); }

  // Appends the tokens of valid UTF-8, and adds no special ones. `words` speeds up much text.
  void encode(std::string_view text, std::vector<Token>& tokens, TextKind kind = TextKind::kWhole,
              WordCache* words = nullptr) const;
  [[nodiscard]] std::vector<Token> encode(std::string_view text,
                                          TextKind kind = TextKind::kWhole) const;
  // With BOS, once, if the model expects one or there is no text.
  [[nodiscard]] std::vector<Token> encode_prompt(std::string_view text) const;
  [[nodiscard]] std::string decode(std::span<const Token> tokens) const;
  // The bytes that a token stands for in markup, where BOS and EOS are spelled out too.
  [[nodiscard]] const std::string& spelling_of(Token token) const;
  [[nodiscard]] std::string decode_markup(std::span<const Token> tokens, bool starts_text) const;

  // If not, consecutive pieces of a document are joined, and cut only where `can_cut` agrees.
  [[nodiscard]] bool keeps_pieces_apart() const { return keeps_pieces_apart_; }
  // For a run that has started on such tokens.
  [[nodiscard]] Tokenizer with_pieces_apart() const;
  // Whether the two texts, encoded one after the other, give the tokens that they give joined.
  [[nodiscard]] bool can_cut(std::string_view before, std::string_view after) const;

  [[nodiscard]] std::int64_t size() const { return std::ssize(codec_->names); }
  // One more than the base vocabulary's largest id. An embedding may lack rows for the ids past it.
  [[nodiscard]] std::int64_t size_without_added_tokens() const { return codec_->base_size; }
  // Throws std::invalid_argument if a model with so many embeddings has none for this token.
  // `holder` says where it was found.
  void require_embedding(Token token, std::int64_t embeddings, const std::string& holder) const;
  [[nodiscard]] const std::string& name_of(Token token) const { return codec_->names.at(token); }
  [[nodiscard]] const Conventions& conventions() const { return conventions_; }
  [[nodiscard]] Token eos() const { return conventions_.end; }
  [[nodiscard]] bool adds_bos() const { return codec_->automatic_bos.has_value(); }
  // Whether it does, and this text does not spell one out at its start.
  [[nodiscard]] bool adds_bos_to(std::string_view text) const {
    return adds_bos() && !text.starts_with(name_of(conventions_.begin));
  }
  [[nodiscard]] bool stops_at(Token token) const;
  [[nodiscard]] bool is_added(Token token) const { return codec_->added.contains(token); }
  // Of all that decides the tokens of a corpus of text.
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }
  [[nodiscard]] Tokenizer with_chat_template(std::string source) const;
  [[nodiscard]] Tokenizer with_stop(Token token) const;
  // Those that it has already stay as they are.
  [[nodiscard]] Tokenizer with_special_tokens(const std::vector<std::string>& names) const;

 private:
  friend class TextStream;

  std::shared_ptr<const Codec> codec_;
  Conventions conventions_;
  std::string fingerprint_;
  bool keeps_pieces_apart_;
};

// Decodes token by token. Joined, its parts equal Tokenizer::decode of all the tokens.
class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer) : codec_(tokenizer.codec_) {}

  // Only whole characters: the rest waits for the next token.
  std::string push(Token token);
  std::string finish();

 private:
  std::shared_ptr<const Codec> codec_;
  Utf8Stream characters_;
  bool at_start_ = true;
};

}  // namespace trainyard::data
