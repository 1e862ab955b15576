#include "pipeline/generate/prompts.h"

namespace trainyard {

data::ChatTemplate require_chat_template(const data::Tokenizer& tokenizer,
                                         const std::string& asked_by, bool knows_date) {
  if (!tokenizer.conventions().chat_template.empty()) return {tokenizer, knows_date};
  throw std::invalid_argument(asked_by +
                              ": the model has no chat template, so it can only continue plain "
                              "text; fine-tune it on examples first, or take an instruct model");
}

void require_utf8(const std::string& typed) {
  if (data::Utf8Stream().push(typed, /*last=*/true).text != typed)
    throw std::invalid_argument("the prompt is not valid UTF-8; check the terminal's encoding");
}

data::Example first_turn(std::string message, const std::optional<std::string>& system) {
  data::Example chat;
  if (system) chat.add("system", *system);
  chat.add("user", std::move(message));
  return chat;
}

Prompt text_prompt(const data::Tokenizer& tokenizer, std::string_view text) {
  return {tokenizer.encode_prompt(text), !text.empty()};
}

Prompt chat_prompt(const data::Tokenizer& tokenizer, const data::ChatTemplate& chat_template,
                   const data::Example& chat) {
  const std::vector<data::Token> tokens = tokenizer.encode(
      chat_template.render(chat, /*awaits_response=*/true).bytes, data::TextKind::kMarkup);
  return {tokens.empty() ? tokenizer.encode_prompt("") : tokens};
}

}  // namespace trainyard
