#pragma once

#include <memory>

#include "data/chat/jinja/text.h"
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
  // Training takes a fixed date, or its tokens would change overnight.
  ChatTemplate(const Tokenizer& tokenizer, bool knows_date);

  // With `awaits_response`, up to where the assistant's text starts. Encode it as markup.
  // A mark's field is the index of a key in its message, or without a message in the variables.
  [[nodiscard]] jinja::Text render(const Example& chat, bool awaits_response) const;
  // A user's message, to which a trial adds a response. It has tools if the template insists.
  [[nodiscard]] Example start_of_probe() const;
  // Whether the source holds this name, as it must to treat a role or key of that name specially.
  [[nodiscard]] bool mentions(const std::string& name) const;

 private:
  std::string source_;
  std::shared_ptr<const jinja::Template> template_;
  std::map<std::string, std::string> special_tokens_;
  bool knows_date_;
};

// The variables such as bos_token that a template gets.
std::map<std::string, std::string> special_tokens_of(const Tokenizer& tokenizer);

// For a model that has none. It needs no new tokens.
std::string default_chat_template(bool adds_bos);

// A message fills the first field of its template, and the other fields stay empty.
std::string chat_template_from(const FieldTemplate& prompt, const FieldTemplate& response,
                               bool adds_bos);

}  // namespace trainyard::data
