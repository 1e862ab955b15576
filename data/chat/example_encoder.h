#pragma once

#include "data/chat/chat_template.h"

namespace trainyard::data {

struct EncodedExample {
  std::vector<Token> tokens;
  std::vector<std::uint8_t> is_target;
  std::int64_t response_bytes = 0;
};

// The tokenizer with the chat template that a model fine-tuned on this format is to be used with.
Tokenizer for_fine_tuning(const Tokenizer& tokenizer, const ExampleFormat& format);

// The targets of an example are its responses, each with the token that ends it.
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

  // The prompt keeps the tokens that generation will give it.
  [[nodiscard]] EncodedExample encode_pair(const std::string& prompt,
                                           const std::string& response) const;
  // As one text, like transformers. A token that reaches into a response belongs to it.
  [[nodiscard]] EncodedExample encode_chat(const std::vector<Message>& messages) const;
  [[nodiscard]] Rendered render(std::span<const Message> messages) const;
  void check_all_are_printed(std::vector<Message> messages, const std::string& text) const;

  Tokenizer tokenizer_;
  std::optional<ChatTemplate> chat_;  // none for prompts and responses
};

}  // namespace trainyard::data
