#include "data/chat/example_encoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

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

Tokenizer for_fine_tuning(const Tokenizer& tokenizer, const ExampleFormat& format) {
  const bool adds_bos = tokenizer.adds_bos();
  if (format.prompt) {
    return tokenizer.with_chat_template(
        chat_template_from(*format.prompt, *format.response, adds_bos));
  }
  return tokenizer.conventions().chat_template.empty()
             ? tokenizer.with_chat_template(default_chat_template(adds_bos))
             : tokenizer;
}

ExampleEncoder::ExampleEncoder(const Tokenizer& tokenizer, const ExampleFormat& format)
    : tokenizer_(for_fine_tuning(tokenizer, format)) {
  if (!format.prompt) chat_.emplace(tokenizer_, /*knows_date=*/false);
}

// A response is what its message adds to the text that awaited it, so any template will do.
ExampleEncoder::Rendered ExampleEncoder::render(std::span<const Message> messages) const {
  Rendered rendered;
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

// Jinja prints nothing for a misspelled name, or for a role that it has no case for.
void ExampleEncoder::check_all_are_printed(std::vector<Message> messages,
                                           const std::string& text) const {
  for (Message& message : messages) {
    if (message.role == "system") continue;  // some models have no use for it
    const std::string content = std::exchange(message.content, "x" + message.content + "x");
    const bool shows = chat_->render(messages, /*awaits_response=*/false) != text;
    message.content = content;
    if (shows) continue;
    throw std::invalid_argument(fmt::format(
        R"(the chat template leaves out a message with the role "{}"; fix that, or data.chat_template)",
        message.role));
  }
}

EncodedExample ExampleEncoder::encode_pair(const std::string& prompt,
                                           const std::string& response) const {
  const std::string start =
      (tokenizer_.adds_bos() ? tokenizer_.name_of(tokenizer_.conventions().begin) : "") + prompt;
  const std::vector<Token> alone = tokenizer_.encode(start, TextKind::kMarkup);
  EncodedExample encoded{.tokens = tokenizer_.encode(start + response, TextKind::kMarkup)};
  if (std::ranges::mismatch(alone, encoded.tokens).in1 != alone.end()) {
    encoded.tokens = alone;
    tokenizer_.encode(response, encoded.tokens, TextKind::kContinued);
  }
  encoded.is_target.resize(alone.size(), 0);
  encoded.is_target.resize(encoded.tokens.size(), 1);
  return encoded;
}

EncodedExample ExampleEncoder::encode_chat(const std::vector<Message>& messages) const {
  const Rendered rendered = render(messages);
  check_all_are_printed(messages, rendered.text);
  const std::string_view text = rendered.text;
  const std::string& end_name = tokenizer_.name_of(tokenizer_.eos());
  EncodedExample encoded{.tokens = tokenizer_.encode(text, TextKind::kMarkup)};
  std::vector<Token>& tokens = encoded.tokens;
  encoded.is_target.resize(tokens.size());
  std::int64_t end = 0;
  for (const auto& [first_byte, end_byte] : rendered.responses) {
    const std::int64_t first = count_within(tokenizer_, tokens, text.substr(0, first_byte));
    end = std::max(first, count_within(tokenizer_, tokens, text.substr(0, end_byte)));
    // Generation has stopped before what a template puts after the closing token.
    std::int64_t closed = end;
    while (closed > first && !tokenizer_.stops_at(tokens[closed - 1])) --closed;
    if (closed > first) {
      end = closed;
    } else if (text.substr(0, end_byte).find(end_name, first_byte) != std::string_view::npos) {
      throw std::invalid_argument(fmt::format(
          R"(the tokenizer spells {} out after a response; make it an added token with "normalized": false in tokenizer.json)",
          end_name));
    }
    std::fill(encoded.is_target.begin() + first, encoded.is_target.begin() + end, 1);
  }
  tokens.resize(end);
  encoded.is_target.resize(end);
  return encoded;
}

EncodedExample ExampleEncoder::encode(const Example& example) const {
  const std::vector<Message>& messages = example.messages;
  EncodedExample encoded;
  try {
    encoded = chat_ ? encode_chat(messages) : encode_pair(messages[0].content, messages[1].content);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(example.origin + ": " + error.what());
  }
  std::vector<Token>& tokens = encoded.tokens;
  if (tokens.empty() || encoded.is_target.back() == 0 || !tokenizer_.stops_at(tokens.back())) {
    tokens.push_back(tokenizer_.eos());
    encoded.is_target.push_back(1);
  }
  if (encoded.is_target.front() != 0) {  // a target needs something before it
    tokens.insert(tokens.begin(), tokenizer_.conventions().begin);
    encoded.is_target.insert(encoded.is_target.begin(), 0);
  }
  for (const Message& message : messages) {
    if (message.role == kAssistant) encoded.response_bytes += std::ssize(message.content);
  }
  return encoded;
}

}  // namespace trainyard::data
