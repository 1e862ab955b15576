#include "data/tokenizer/tokenizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "data/corpus/pieces.h"
#include "data/storage/content_hash.h"
#include "data/tokenizer/tokenizer_options.h"

namespace trainyard::data {

Tokenizer::Tokenizer(std::shared_ptr<const Codec> codec, Conventions conventions)
    : codec_(std::move(codec)),
      conventions_(std::move(conventions)),
      fingerprint_(hash_text(fmt::format("{} {} {}", hash_text(codec_->source), conventions_.end,
                                         codec_->automatic_bos.value_or(-1)))),
      keeps_pieces_apart_(codec_->keeps_pieces_apart) {
  std::erase(conventions_.stops, conventions_.end);
  conventions_.stops.insert(conventions_.stops.begin(), conventions_.end);
}

void Tokenizer::encode(std::string_view text, std::vector<Token>& tokens, TextKind kind,
                       WordCache* words) const {
  codec_->encode(text, kind, tokens, words);
}

std::vector<Token> Tokenizer::encode(std::string_view text, TextKind kind) const {
  std::vector<Token> tokens;
  encode(text, tokens, kind);
  return tokens;
}

std::vector<Token> Tokenizer::encode_prompt(std::string_view text) const {
  std::vector<Token> tokens = encode(text);
  if (tokens.empty() || (adds_bos() && tokens.front() != conventions_.begin))
    tokens.insert(tokens.begin(), conventions_.begin);
  return tokens;
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  TextStream stream(*this);
  std::string text;
  for (const Token token : tokens) text += stream.push(token);
  return text + stream.finish();
}

const std::string& Tokenizer::spelling_of(Token token) const {
  return codec_->bytes.at(token).empty() ? name_of(token) : codec_->bytes[token];
}

std::string Tokenizer::decode_markup(std::span<const Token> tokens, bool starts_text) const {
  std::string bytes;
  for (const Token token : tokens) bytes += spelling_of(token);
  if (starts_text && codec_->drops_leading_space && bytes.starts_with(' ')) bytes.erase(0, 1);
  return Utf8Stream().push(bytes, /*last=*/true).text;
}

// By trial on the text near the cut, which covers all causes at once: a token across it (Gemma 3
// has "> </"), an added token that strips spaces, a normalizer. Inside a run, such as of digits or
// spaces, the tokens depend on where the run began, so only the edge of a word is tried.
bool Tokenizer::can_cut(std::string_view before, std::string_view after) const {
  constexpr std::size_t kNearBytes = 256;
  if (before.empty() || after.empty()) return true;
  if (is_blank(before.substr(before.size() - 1)) == is_blank(after.substr(0, 1))) return false;
  std::size_t start = before.size() - std::min(before.size(), kNearBytes);
  while (start > 0 && continues_character(before[start])) --start;
  std::size_t end = std::min(after.size(), kNearBytes);
  while (end < after.size() && continues_character(after[end])) ++end;
  before.remove_prefix(start);
  after = after.substr(0, end);

  std::vector<Token> apart = encode(before, TextKind::kContinued);
  encode(after, apart, TextKind::kContinued);
  return apart == encode(std::string(before).append(after), TextKind::kContinued);
}

bool Tokenizer::stops_at(Token token) const {
  return std::ranges::count(conventions_.stops, token) > 0;
}

void Tokenizer::require_embedding(Token token, std::int64_t embeddings,
                                  const std::string& holder) const {
  if (token < embeddings) return;
  throw std::invalid_argument(
      fmt::format("{} holds the added token {} (id {}), but the model's embedding ends at id {}; "
                  "remove that token from the text",
                  holder, name_of(token), token, embeddings - 1));
}

Tokenizer Tokenizer::with_pieces_apart() const {
  Tokenizer changed = *this;
  changed.keeps_pieces_apart_ = true;
  return changed;
}

Tokenizer Tokenizer::with_chat_template(std::string source) const {
  Tokenizer changed = *this;
  changed.conventions_.chat_template = std::move(source);
  return changed;
}

Tokenizer Tokenizer::with_stop(Token token) const {
  Tokenizer changed = *this;
  if (!stops_at(token)) changed.conventions_.stops.push_back(token);
  return changed;
}

Tokenizer Tokenizer::with_special_tokens(const std::vector<std::string>& names) const {
  const SharedCodec codec = names.empty() ? codec_ : data::with_special_tokens(codec_, names);
  return codec == codec_ ? *this : Tokenizer(codec, conventions_);
}

std::string TextStream::push(Token token) {
  std::string_view bytes = codec_->bytes.at(token);
  if (bytes.empty()) return "";
  if (std::exchange(at_start_, false) && codec_->drops_leading_space && bytes.starts_with(' ')) {
    bytes.remove_prefix(1);
  }
  return characters_.push(bytes, /*last=*/false).text;
}

std::string TextStream::finish() { return characters_.push({}, /*last=*/true).text; }

}  // namespace trainyard::data
