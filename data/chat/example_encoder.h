#pragma once

#include "data/chat/dialect.h"
#include "data/chat/responses.h"

namespace trainyard::data {

// Rises when the same records would give other tokens or masks.
constexpr int kExampleEncoding = 2;

struct EncodedExample {
  std::vector<Token> tokens;
  std::vector<std::uint8_t> is_target;
  std::int64_t response_bytes = 0;
  std::string origin;
  std::vector<std::string> warnings;
  std::shared_ptr<EncodedExample> rejected = nullptr;  // of a preference pair
};

// The tokenizer that a model fine-tuned on this format is to be used with: it has a chat template,
// and stops at the token that closes a turn.
Tokenizer for_fine_tuning(const Tokenizer& tokenizer, const ExampleFormat& format);

// Whether the chat template follows a response with a stop token.
bool stops_after_turns(const Tokenizer& tokenizer);

// What the chat template prints like special tokens, such as "<|im_end|>", although the tokenizer
// would spell them out in letters.
std::vector<std::string> missing_special_tokens(const Tokenizer& tokenizer);

// The targets of an example are its responses, each with the token that ends it.
class ExampleEncoder {
 public:
  // For a tokenizer from for_fine_tuning.
  ExampleEncoder(const Tokenizer& tokenizer, const ExampleFormat& format);
  ExampleEncoder(const ExampleEncoder&) = delete;  // its dialect points to its template
  ExampleEncoder& operator=(const ExampleEncoder&) = delete;

  // Throws BadRecord with the example's origin. `words` may be null.
  [[nodiscard]] EncodedExample encode(Example example, WordCache* words = nullptr) const;

 private:
  // The prompt keeps the tokens that generation will give it.
  [[nodiscard]] EncodedExample encode_pair(const std::string& prompt,
                                           const std::string& response) const;
  // As one text, like transformers. A token that reaches into a response belongs to it.
  [[nodiscard]] EncodedExample encode_chat(Example& chat, WordCache* words) const;
  // Appends EOS unless the last target is a stop token, and says whether it was.
  bool end_with_stop(EncodedExample& encoded) const;

  Tokenizer tokenizer_;
  bool is_chat_;
  bool holds_pairs_;
  ChatTemplate template_;
  Dialect dialect_;
  TurnFormat turn_format_;
  std::vector<std::string> stop_names_;
};

}  // namespace trainyard::data
