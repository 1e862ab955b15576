#pragma once

#include <memory>
#include <span>

#include "data/corpus/examples.h"
#include "data/tokenizer/tokenizer.h"

namespace trainyard::jinja {
class Template;
}

namespace trainyard::data {

// A tokenizer's way from messages to text, as transformers' apply_chat_template goes it.
// What is wrong with the template throws std::invalid_argument.
class ChatTemplate {
 public:
  // Training must not know the date: its tokens would change overnight.
  ChatTemplate(const Tokenizer& tokenizer, bool knows_date);

  // With `awaits_response`, up to where the assistant's text starts. Encode it as markup.
  [[nodiscard]] std::string render(std::span<const Message> messages, bool awaits_response) const;

 private:
  std::shared_ptr<const jinja::Template> template_;
  std::string begin_;
  std::string end_;
  std::optional<std::string> padding_;
  bool knows_date_;
};

// For a model that has none. It needs no new tokens.
std::string default_chat_template(bool adds_bos);

// A message fills the first field of its template, and the other fields stay empty.
std::string chat_template_from(const FieldTemplate& prompt, const FieldTemplate& response,
                               bool adds_bos);

}  // namespace trainyard::data
