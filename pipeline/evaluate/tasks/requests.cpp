#include "pipeline/evaluate/tasks/requests.h"

#include <algorithm>

#include "data/text/white_space.h"

namespace trainyard::tasks {
namespace {

// With a fixed date, so that scores do not change overnight.
std::optional<data::ChatTemplate> template_for(const Task& task, const data::Tokenizer& tokenizer) {
  const Setting<bool>& chat = task.settings.chat;
  if (!chat.value_or(false)) return std::nullopt;
  return require_chat_template(tokenizer, chat.key, /*knows_date=*/false);
}

data::Example as_chat(const Item& item) {
  data::Example chat;
  if (!item.description.empty()) chat.add("system", item.description);
  for (const Shot& shot : item.shots) {
    chat.add("user", shot.prompt);
    chat.add(data::kAssistant, shot.continuation.substr(1));
  }
  chat.add("user", item.prompt);
  return chat;
}

// Context and continuation are encoded together, as lm-evaluation-harness does.
Request encode_request(const data::Tokenizer& tokenizer, bool is_markup, std::string_view context,
                       std::string_view continuation) {
  const auto encode = [&](std::string_view text) {
    return is_markup && !text.empty() ? tokenizer.encode(text, data::TextKind::kMarkup)
                                      : tokenizer.encode_prompt(text);
  };
  std::vector<data::Token> whole = encode(std::string(context).append(continuation));
  // Trailing white space belongs to the continuation, whose first token may hold it.
  std::vector<data::Token> tokens = encode(data::trim_end(context));
  if (data::trim_end(context).empty() && whole.front() != tokens.front())
    whole.insert(whole.begin(), tokens.front());
  const std::size_t context_tokens = tokens.size();
  if (whole.size() > context_tokens) {
    tokens.insert(tokens.end(), whole.begin() + std::ssize(tokens), whole.end());
    return {tokens, context_tokens};
  }
  // The continuation has no token of its own, so the one that it has merged into is scored.
  const std::size_t shared = std::ranges::mismatch(whole, tokens).in1 - whole.begin();
  if (shared == 0) whole.insert(whole.begin(), tokenizer.conventions().begin);
  return {whole, std::max<std::size_t>(shared, 1)};
}

}  // namespace

std::vector<Request> requests_of(const Task& task, const data::Tokenizer& tokenizer) {
  const std::optional<data::ChatTemplate> chat = template_for(task, tokenizer);
  // A choice starts the assistant's message, so no space joins it to the prompt.
  const std::size_t start = chat && task.kind == Kind::kMultipleChoice ? 1 : 0;
  std::vector<Request> requests;
  for (const Item& item : task.items) {
    const std::string context =
        chat ? chat->render(as_chat(item), /*awaits_response=*/true).bytes : item.context();
    for (const std::string_view continuation : item.continuations)
      requests.push_back(
          encode_request(tokenizer, chat.has_value(), context, continuation.substr(start)));
  }
  return requests;
}

std::vector<Prompt> prompts_of(const Task& task, const data::Tokenizer& tokenizer) {
  const std::optional<data::ChatTemplate> chat = template_for(task, tokenizer);
  std::vector<Prompt> prompts;
  prompts.reserve(task.items.size());
  for (const Item& item : task.items) {
    prompts.push_back(chat ? chat_prompt(tokenizer, *chat, as_chat(item))
                           : text_prompt(tokenizer, item.context()));
  }
  return prompts;
}

}  // namespace trainyard::tasks
