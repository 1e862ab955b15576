#include "data/tokenizer/tokenizer.h"

#include <fmt/format.h>
#include <sentencepiece_processor.h>

#include <stdexcept>
#include <utility>

#include "data/storage/content_hash.h"
#include "data/storage/files.h"

namespace trainyard::data {
namespace {

// SentencePiece writes a space as this character, and so would turn a real one into a space.
constexpr std::string_view kSpaceMark = "\u2581";

std::string bytes_of(const sentencepiece::SentencePieceProcessor& processor, Token token) {
  if (processor.IsControl(token)) return "";
  if (processor.IsUnknown(token)) return " \u2047 ";
  std::string piece = processor.IdToPiece(token);
  if (processor.IsByte(token)) {  // "<0x0A>"
    return {static_cast<char>(std::stoi(piece.substr(3, 2), nullptr, 16))};
  }
  for (std::size_t at = 0; (at = piece.find(kSpaceMark, at)) != std::string::npos;) {
    piece.replace(at, kSpaceMark.size(), " ");
  }
  return piece;
}

}  // namespace

struct Tokenizer::Model {
  std::string serialized;
  std::string fingerprint;
  sentencepiece::SentencePieceProcessor processor;
  std::vector<std::string> bytes_of_token;
  std::vector<Token> space_mark_as_bytes;  // empty where that spelling would not round-trip
  bool adds_leading_space = false;
};

Tokenizer::Tokenizer(std::string serialized, const std::string& origin) {
  const auto model = std::make_shared<Model>();
  const auto& processor = model->processor;
  if (serialized.empty() || !model->processor.LoadFromSerializedProto(serialized).ok()) {
    throw std::invalid_argument(origin + ": is not a SentencePiece model; give a .model file");
  }
  if (processor.eos_id() < 0 && processor.bos_id() < 0) {
    throw std::invalid_argument(origin + ": has no end-of-text token; train it with an eos_id");
  }
  model->fingerprint = hash_text(serialized);
  model->serialized = std::move(serialized);
  for (Token token = 0; token < processor.GetPieceSize(); ++token) {
    model->bytes_of_token.push_back(bytes_of(processor, token));
  }
  const std::vector<std::string> probe = processor.EncodeAsPieces("a");
  model->adds_leading_space = !probe.empty() && probe[0].starts_with(kSpaceMark);
  if (!model->adds_leading_space && processor.IsByte(processor.PieceToId("<0x00>"))) {
    for (const unsigned char byte : kSpaceMark) {
      model->space_mark_as_bytes.push_back(processor.PieceToId(fmt::format("<0x{:02X}>", byte)));
    }
  }
  model_ = model;
}

Tokenizer Tokenizer::load(const std::filesystem::path& file) { return {read_file(file), file}; }

void Tokenizer::save(const std::filesystem::path& file) const {
  write_atomically(file, model_->serialized);
}

void Tokenizer::encode(std::string_view text, std::vector<Token>& tokens, bool continues) const {
  if (continues && model_->adds_leading_space && text.starts_with(' ')) text.remove_prefix(1);
  const std::vector<Token>& mark = model_->space_mark_as_bytes;
  std::vector<int> part;
  while (true) {
    const std::size_t end = mark.empty() ? std::string_view::npos : text.find(kSpaceMark);
    const auto status = model_->processor.Encode(text.substr(0, end), &part);
    if (!status.ok()) throw std::runtime_error("SentencePiece failed: " + status.ToString());
    tokens.insert(tokens.end(), part.begin(), part.end());
    if (end == std::string_view::npos) return;
    tokens.insert(tokens.end(), mark.begin(), mark.end());
    text.remove_prefix(end + kSpaceMark.size());
  }
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> tokens;
  encode(text, tokens);
  return tokens;
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  TextStream stream(*this);
  std::string text;
  for (const Token token : tokens) text += stream.push(token);
  return text + stream.finish();
}

std::int64_t Tokenizer::size() const { return std::ssize(model_->bytes_of_token); }

Token Tokenizer::end_of_text() const {
  const auto& processor = model_->processor;
  return processor.eos_id() >= 0 ? processor.eos_id() : processor.bos_id();
}

const std::string& Tokenizer::fingerprint() const { return model_->fingerprint; }

std::string TextStream::push(Token token) {
  const Tokenizer::Model& model = *tokenizer_.model_;
  std::string_view bytes = model.bytes_of_token.at(token);
  if (bytes.empty()) return "";
  if (std::exchange(at_start_, false) && model.adds_leading_space && bytes.starts_with(' ')) {
    bytes.remove_prefix(1);
  }
  return characters_.push(bytes, /*last=*/false).text;
}

std::string TextStream::finish() { return characters_.push({}, /*last=*/true).text; }

}  // namespace trainyard::data
