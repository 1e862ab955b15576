#include "data/chat/example_encoder.h"

#include <algorithm>
#include <stdexcept>

namespace trainyard::data {
namespace {

// How many of a text's tokens lie wholly in its `start`, whose end alone may split otherwise.
std::int64_t count_within(const Tokenizer& tokenizer, std::span<const Token> tokens,
                          std::string_view start) {
  const std::vector<Token> alone = tokenizer.encode(start, TextKind::kMarkup);
  const std::size_t shared = std::ranges::mismatch(tokens, alone).in1 - tokens.begin();
  const std::size_t bytes_left = tokenizer.decode(std::span(alone).subspan(shared)).size();
  const auto bytes_up_to = [&](std::size_t end) {
    return tokenizer.decode(tokens.first(end).subspan(shared)).size();
  };
  std::size_t count = shared;
  while (count < tokens.size() && bytes_up_to(count) < bytes_left &&
         bytes_up_to(count + 1) <= bytes_left) {
    ++count;
  }
  return static_cast<std::int64_t>(count);
}

}  // namespace

Tokenizer for_tuning(const Tokenizer& tokenizer, const ExampleFormat& format) {
  const bool adds_begin = tokenizer.adds_begin();
  if (format.prompt) {
    return tokenizer.with_chat_template(
        chat_template_from(*format.prompt, *format.response, adds_begin));
  }
  return tokenizer.conventions().chat_template.empty()
             ? tokenizer.with_chat_template(default_chat_template(adds_begin))
             : tokenizer;
}

ExampleEncoder::ExampleEncoder(const Tokenizer& tokenizer, const ExampleFormat& format)
    : tokenizer_(for_tuning(tokenizer, format)) {
  if (!format.prompt) chat_.emplace(tokenizer_, /*knows_date=*/false);
}

// A response is what its message adds to the text that awaited it, so any template will do.
ExampleEncoder::Rendered ExampleEncoder::render(std::span<const Message> messages) const {
  Rendered rendered;
  if (!chat_) {
    if (tokenizer_.adds_begin()) rendered.text = tokenizer_.name_of(tokenizer_.conventions().begin);
    const std::size_t begin = (rendered.text += messages[0].content).size();
    rendered.text += messages[1].content + tokenizer_.name_of(tokenizer_.end_of_text());
    rendered.responses.emplace_back(begin, rendered.text.size());
    return rendered;
  }
  for (std::size_t turn = 0; turn < messages.size(); ++turn) {
    if (messages[turn].role != kAssistant) continue;
    const std::string before = chat_->render(messages.first(turn), /*awaits_response=*/true);
    std::string after = chat_->render(messages.first(turn + 1), /*awaits_response=*/false);
    if (!before.starts_with(rendered.text) || !after.starts_with(before)) {
      throw std::invalid_argument(
          "the chat template rewrites earlier text when a message is added, so the responses "
          "cannot be told apart; name another in data.chat_template");
    }
    rendered.responses.emplace_back(before.size(), after.size());
    rendered.text = std::move(after);
  }
  return rendered;
}

EncodedExample ExampleEncoder::encode(const Example& example) const {
  Rendered rendered;
  try {
    rendered = render(example.messages);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(example.origin + ": " + error.what());
  }
  EncodedExample encoded{.tokens = tokenizer_.encode(rendered.text, TextKind::kMarkup)};
  std::vector<Token>& tokens = encoded.tokens;
  const auto tokens_before = [&](std::size_t byte) {
    return count_within(tokenizer_, tokens, std::string_view(rendered.text).substr(0, byte));
  };
  encoded.is_target.resize(tokens.size());
  std::int64_t end = 0;
  for (const auto& [first_byte, end_byte] : rendered.responses) {
    const std::int64_t first = tokens_before(first_byte);
    end = std::max(first, tokens_before(end_byte));
    // Generation has stopped before what a template puts after the closing token.
    for (std::int64_t at = end; at > first; --at) {
      if (!tokenizer_.stops_at(tokens[at - 1])) continue;
      end = at;
      break;
    }
    std::fill(encoded.is_target.begin() + first, encoded.is_target.begin() + end, 1);
  }
  tokens.resize(end);
  encoded.is_target.resize(end);
  if (end == 0 || encoded.is_target.back() == 0 || !tokenizer_.stops_at(tokens.back())) {
    tokens.push_back(tokenizer_.end_of_text());
    encoded.is_target.push_back(1);
  }
  if (encoded.is_target.front() != 0) {  // a target needs something before it
    tokens.insert(tokens.begin(), tokenizer_.conventions().begin);
    encoded.is_target.insert(encoded.is_target.begin(), 0);
  }
  for (const Message& message : example.messages) {
    if (message.role == kAssistant) encoded.response_bytes += std::ssize(message.content);
  }
  return encoded;
}

}  // namespace trainyard::data
