#include "data/tokenizer/sentencepiece_codec.h"

#include <fmt/format.h>
#include <sentencepiece_processor.h>

#include <stdexcept>

#include "data/text/regex.h"
#include "data/tokenizer/sentencepiece_export.h"

namespace trainyard::data {
namespace {

class SentencePieceCodec final : public Codec {
 public:
  SentencePieceCodec(std::string serialized, bool adds_begin) {
    source = std::move(serialized);
    if (source.empty() || !processor_.LoadFromSerializedProto(source).ok()) {
      throw std::invalid_argument(
          "is not a SentencePiece model; give a .model file or a tokenizer.json");
    }
    check_can_export(source);
    for (Token token = 0; token < processor_.GetPieceSize(); ++token) {
      names.push_back(processor_.IdToPiece(token));
      bytes.push_back(bytes_of(token));
    }
    if (processor_.bos_id() >= 0) declared_begin = processor_.bos_id();
    if (processor_.eos_id() >= 0) declared_end = processor_.eos_id();
    if (adds_begin) automatic_begin = declared_begin;

    const std::vector<std::string> probe = processor_.EncodeAsPieces("a");
    drops_leading_space = !probe.empty() && probe[0].starts_with(kSpaceMark);
    if (!drops_leading_space && processor_.IsByte(processor_.PieceToId("<0x00>"))) {
      for (const unsigned char byte : kSpaceMark)
        space_mark_as_bytes_.push_back(processor_.PieceToId(fmt::format("<0x{:02X}>", byte)));
    }
  }

  void encode(std::string_view text, TextKind kind, std::vector<Token>& tokens) const override {
    if (kind == TextKind::kContinued && drops_leading_space && text.starts_with(' '))
      text.remove_prefix(1);
    while (kind == TextKind::kMarkup) {
      const auto [at, special] = std::min(find(text, declared_begin), find(text, declared_end));
      if (at == std::string_view::npos) break;
      encode_plain(text.substr(0, at), tokens);
      tokens.push_back(special);
      text.remove_prefix(at + names[special].size());
    }
    encode_plain(text, tokens);
  }

  [[nodiscard]] std::map<std::string, std::string> files() const override {
    return {
        {kSentencePieceFile, source},
        {kTokenizerJsonFile, export_as_json(processor_, *this,
                                            /*keeps_space_mark=*/!space_mark_as_bytes_.empty())}};
  }

 private:
  [[nodiscard]] std::pair<std::size_t, Token> find(std::string_view text,
                                                   std::optional<Token> token) const {
    return {token ? text.find(names[*token]) : std::string_view::npos, token.value_or(0)};
  }

  [[nodiscard]] std::string bytes_of(Token token) const {
    if (processor_.IsControl(token)) return "";
    if (processor_.IsUnknown(token)) return " \u2047 ";
    if (processor_.IsByte(token))  // "<0x0A>"
      return {static_cast<char>(std::stoi(names[token].substr(3, 2), nullptr, 16))};
    return replace_all(names[token], kSpaceMark, " ");
  }

  void encode_plain(std::string_view text, std::vector<Token>& tokens) const {
    const std::vector<Token>& mark = space_mark_as_bytes_;
    std::vector<int> part;
    while (true) {
      const std::size_t end = mark.empty() ? std::string_view::npos : text.find(kSpaceMark);
      const auto status = processor_.Encode(text.substr(0, end), &part);
      if (!status.ok()) throw std::runtime_error("SentencePiece failed: " + status.ToString());
      tokens.insert(tokens.end(), part.begin(), part.end());
      if (end == std::string_view::npos) return;
      tokens.insert(tokens.end(), mark.begin(), mark.end());
      text.remove_prefix(end + kSpaceMark.size());
    }
  }

  sentencepiece::SentencePieceProcessor processor_;
  std::vector<Token> space_mark_as_bytes_;  // empty where that spelling would not round-trip
};

}  // namespace

std::shared_ptr<const Codec> sentencepiece_codec(std::string serialized, bool adds_begin) {
  return std::make_shared<SentencePieceCodec>(std::move(serialized), adds_begin);
}

}  // namespace trainyard::data
