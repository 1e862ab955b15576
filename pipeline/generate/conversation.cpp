#include "pipeline/generate/conversation.h"

#include "data/text/log_once.h"
#include "models/layers/language_model.h"

namespace trainyard {

Conversation::Conversation(const models::LanguageModel& model, const data::Tokenizer& tokenizer,
                           double free_bytes, const std::optional<std::string>& system)
    : tokenizer_(tokenizer),
      template_(require_chat_template(tokenizer, "chat")),
      generator_(model, tokenizer, free_bytes),
      context_(model.spec().context),
      system_messages_(system ? 1 : 0) {
  if (system) chat_.add("system", *system);
}

Prompt Conversation::next_prompt() const {
  data::Example seen = chat_;
  const auto first = seen.messages.begin() + system_messages_;
  seen.messages.erase(first, first + forgotten_messages_);
  return chat_prompt(tokenizer_, template_, seen);
}

Generated Conversation::answer(std::string message, TextOptions options,
                               const TextListener& listener) {
  options.sampling.seed += chat_.messages.size() / 2;  // or each turn would draw the same numbers
  chat_.add("user", std::move(message));
  const std::int64_t room = context_ - std::min(options.sampling.max_tokens, context_ / 4);
  Prompt prompt = next_prompt();
  while (std::ssize(prompt.tokens) > room &&
         system_messages_ + forgotten_messages_ + 1 < std::ssize(chat_.messages)) {
    warn_once("the context of " + std::to_string(context_) +
              " tokens is full, so the model no longer sees the oldest turns");
    forgotten_messages_ += 2;
    prompt = next_prompt();
  }
  Generated response = generator_.generate(prompt, options, listener);
  chat_.add(data::kAssistant, response.text);
  return response;
}

void Conversation::clear() {
  chat_.messages.resize(system_messages_);
  chat_.is_trained.resize(system_messages_);
  forgotten_messages_ = 0;
}

}  // namespace trainyard
