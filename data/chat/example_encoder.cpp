#include "data/chat/example_encoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "data/chat/omissions.h"
#include "data/chat/token_offsets.h"
#include "data/text/regex.h"
#include "data/text/white_space.h"

namespace trainyard::data {
namespace {

const std::string& content_of(const RecordJson& message) {
  return message["content"].get_ref<const std::string&>();
}

std::vector<Token> closing_tokens(const Tokenizer& tokenizer) {
  return tokenizer.encode(TurnFormat::of(ChatTemplate(tokenizer, /*knows_date=*/false)).closing,
                          TextKind::kMarkup);
}

Tokenizer stopping_after_turns(const Tokenizer& tokenizer) {
  if (stops_after_turns(tokenizer)) return tokenizer;
  std::optional<Token> closer;
  for (const Token token : closing_tokens(tokenizer)) {
    if (tokenizer.is_added(token) && !trim(tokenizer.spelling_of(token)).empty()) closer = token;
  }
  return closer ? tokenizer.with_stop(*closer) : tokenizer;
}

}  // namespace

Tokenizer for_fine_tuning(const Tokenizer& tokenizer, const ExampleFormat& format) {
  if (format.prompt && format.response && !format.is_chat()) {
    return tokenizer.with_chat_template(chat_template_from(
        *format.prompt, *format.response, tokenizer.adds_bos_to(format.prompt->source())));
  }
  return tokenizer.conventions().chat_template.empty()
             ? tokenizer.with_chat_template(default_chat_template(tokenizer.adds_bos()))
             : stopping_after_turns(tokenizer);
}

bool stops_after_turns(const Tokenizer& tokenizer) {
  return std::ranges::any_of(closing_tokens(tokenizer),
                             [&](Token token) { return tokenizer.stops_at(token); });
}

std::vector<std::string> missing_special_tokens(const Tokenizer& tokenizer) {
  const TurnFormat format = TurnFormat::of(ChatTemplate(tokenizer, /*knows_date=*/false));
  std::vector<std::string> missing;
  Regex(R"(<[^<>\s]+>)")
      .for_each_match(format.header + format.closing, [&](std::string_view tag, std::string_view) {
        const std::vector<Token> tokens = tokenizer.encode(tag, TextKind::kMarkup);
        if (!tokenizer.is_added(tokens.back()) && std::ranges::count(missing, tag) == 0)
          missing.emplace_back(tag);
      });
  return missing;
}

ExampleEncoder::ExampleEncoder(const Tokenizer& tokenizer, const ExampleFormat& format)
    : tokenizer_(tokenizer),
      is_chat_(format.is_chat()),
      holds_pairs_(format.holds_pairs),
      template_(tokenizer_, /*knows_date=*/false),
      dialect_(template_),
      turn_format_(TurnFormat::of(template_)) {
  for (const Token stop : tokenizer_.conventions().stops)
    stop_names_.push_back(tokenizer_.name_of(stop));
}

bool ExampleEncoder::end_with_stop(EncodedExample& encoded) const {
  std::vector<Token>& tokens = encoded.tokens;
  if (!tokens.empty() && encoded.is_target.back() != 0 && tokenizer_.stops_at(tokens.back()))
    return true;
  tokens.push_back(tokenizer_.eos());
  encoded.is_target.push_back(1);
  return false;
}

EncodedExample ExampleEncoder::encode_pair(const std::string& prompt,
                                           const std::string& response) const {
  const std::string start =
      (tokenizer_.adds_bos_to(prompt) ? tokenizer_.name_of(tokenizer_.conventions().begin) : "") +
      prompt;
  const std::vector<Token> alone = tokenizer_.encode(start, TextKind::kMarkup);
  EncodedExample encoded{.tokens = tokenizer_.encode(start + response, TextKind::kMarkup),
                         .response_bytes = std::ssize(response)};
  if (std::ranges::mismatch(alone, encoded.tokens).in1 != alone.end()) {
    encoded.tokens = alone;
    tokenizer_.encode(response, encoded.tokens, TextKind::kContinued);
  }
  encoded.is_target.resize(alone.size(), 0);
  encoded.is_target.resize(encoded.tokens.size(), 1);
  end_with_stop(encoded);
  return encoded;
}

EncodedExample ExampleEncoder::encode_chat(Example& chat, WordCache* words) const {
  dialect_.adapt(chat);
  const jinja::Text text = template_.render(chat, /*awaits_response=*/false);
  Printed printed = check_printed(text, chat, template_);
  // A variable such as enable_thinking can change the header.
  const bool has_options = chat.variables.size() > chat.variables.count("tools");
  const std::vector<Response> responses = find_responses(
      text, chat, has_options ? TurnFormat::of(template_, chat.variables) : turn_format_,
      stop_names_);
  chat.messages.clear();

  EncodedExample encoded{.response_bytes = printed.response_bytes,
                         .warnings = std::move(printed.warnings)};
  std::vector<Token>& tokens = encoded.tokens;
  tokenizer_.encode(text.bytes, tokens, TextKind::kMarkup, words);
  std::vector<std::size_t> offsets;
  for (const Response& response : responses)
    offsets.insert(offsets.end(), {response.span.begin, response.span.end});
  const std::vector<std::size_t> counts = tokens_before(tokenizer_, text.bytes, tokens, offsets);
  for (std::size_t index = 0; index < responses.size(); ++index) {
    const std::size_t end = counts[(2 * index) + 1];
    if (responses[index].is_closed && (end == 0 || !tokenizer_.stops_at(tokens[end - 1]))) {
      throw std::invalid_argument(fmt::format(
          R"(the tokenizer spells {} out after a response; make it an added token with "normalized": false in tokenizer.json)",
          fmt::join(stop_names_, " or ")));
    }
    encoded.is_target.resize(counts[2 * index], 0);
    encoded.is_target.resize(end, 1);
  }
  // Generation has stopped before what a template puts after the closing token. TRL's DPO counts
  // it all the same, and the two are to give the same loss.
  const std::vector<Token> tail(tokens.begin() + std::ssize(encoded.is_target), tokens.end());
  tokens.resize(encoded.is_target.size());
  if (end_with_stop(encoded) && holds_pairs_) {
    tokens.insert(tokens.end(), tail.begin(), tail.end());
    encoded.is_target.resize(tokens.size(), 1);
  }
  return encoded;
}

EncodedExample ExampleEncoder::encode(Example example, WordCache* words) const {
  EncodedExample encoded;
  try {
    encoded = is_chat_
                  ? encode_chat(example, words)
                  : encode_pair(content_of(example.messages[0]), content_of(example.messages[1]));
  } catch (const std::invalid_argument& error) {
    throw BadRecord(example.origin + ": " + error.what());
  }
  std::vector<Token>& tokens = encoded.tokens;
  if (encoded.is_target.front() != 0) {  // a target needs something before it
    tokens.insert(tokens.begin(), tokenizer_.conventions().begin);
    encoded.is_target.insert(encoded.is_target.begin(), 0);
  }
  encoded.origin = std::move(example.origin);
  std::vector<std::string>& warnings = encoded.warnings;
  if (example.rejected) {
    encoded.rejected =
        std::make_shared<EncodedExample>(encode(std::move(*example.rejected), words));
    std::ranges::move(encoded.rejected->warnings, std::back_inserter(example.warnings));
  }
  for (const std::string& warning : example.warnings) {
    if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
  }
  return encoded;
}

}  // namespace trainyard::data
