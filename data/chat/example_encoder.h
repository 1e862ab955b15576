#pragma once

#include "data/chat/chat_template.h"

namespace trainyard::data {

struct EncodedExample {
  std::vector<Token> tokens;
  std::vector<std::uint8_t> is_target;
  std::int64_t response_bytes = 0;
};

// The tokenizer with the chat template that a model tuned on this format is to be used with.
Tokenizer for_tuning(const Tokenizer& tokenizer, const ExampleFormat& format);

// Encodes an example as one text. The targets are its responses, each with the token that ends it;
// a token that reaches into a response belongs to it.
class ExampleEncoder {
 public:
  ExampleEncoder(const Tokenizer& tokenizer, const ExampleFormat& format);

  // Throws std::invalid_argument with the example's origin.
  [[nodiscard]] EncodedExample encode(const Example& example) const;

 private:
  struct Rendered {
    std::string text;
    std::vector<std::pair<std::size_t, std::size_t>> responses;  // from byte to byte
  };

  [[nodiscard]] Rendered render(std::span<const Message> messages) const;

  Tokenizer tokenizer_;
  std::optional<ChatTemplate> chat_;  // none for prompts and responses
};

}  // namespace trainyard::data
