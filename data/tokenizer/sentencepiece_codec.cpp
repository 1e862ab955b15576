#include "data/tokenizer/sentencepiece_codec.h"

#include <fmt/format.h>
#include <sentencepiece_processor.h>

#include <functional>
#include <stdexcept>

#include "data/text/regex.h"
#include "data/tokenizer/sentencepiece_export.h"
#include "data/tokenizer/sentencepiece_fields.h"
#include "data/tokenizer/word_cache.h"
#include "data/tokenizer/word_cutter.h"

namespace trainyard::data {
namespace {

class SentencePieceCodec final : public Codec {
 public:
  SentencePieceCodec(std::string serialized, bool adds_bos) {
    source = std::move(serialized);
    if (source.empty() || !load()) {
      throw std::invalid_argument(
          "is not a SentencePiece model; give a .model file or a tokenizer.json");
    }
    check_can_export(source);
    for (Token token = 0; token < processor_.GetPieceSize(); ++token) {
      names.push_back(processor_.IdToPiece(token));
      bytes.push_back(bytes_of(token));
    }
    base_size = std::ssize(names);
    keeps_pieces_apart = true;
    if (processor_.bos_id() >= 0) declared_bos = processor_.bos_id();
    if (processor_.eos_id() >= 0) declared_eos = processor_.eos_id();
    if (adds_bos) automatic_bos = declared_bos;

    const std::vector<std::string> probe = processor_.EncodeAsPieces("a");
    drops_leading_space = !probe.empty() && probe[0].starts_with(kSpaceMark);
    if (!drops_leading_space && processor_.IsByte(processor_.PieceToId("<0x00>"))) {
      for (const unsigned char byte : kSpaceMark)
        space_mark_as_bytes_.push_back(processor_.PieceToId(fmt::format("<0x{:02X}>", byte)));
    }
    for (const std::optional<Token> special : {declared_bos, declared_eos}) {
      if (special) added.insert(*special);
    }
    cutter_ = make_cutter();
  }

  void encode(std::string_view text, TextKind kind, std::vector<Token>& tokens,
              WordCache* words) const override {
    if (kind == TextKind::kContinued && drops_leading_space && text.starts_with(' '))
      text.remove_prefix(1);
    while (kind == TextKind::kMarkup) {
      const auto [at, special] = std::min(find(text, declared_bos), find(text, declared_eos));
      if (at == std::string_view::npos) break;
      encode_plain(text.substr(0, at), tokens, words);
      tokens.push_back(special);
      text.remove_prefix(at + names[special].size());
    }
    encode_plain(text, tokens, words);
  }

  [[nodiscard]] std::map<std::string, std::string> files() const override {
    return {
        {kSentencePieceFile, source},
        {kTokenizerJsonFile, export_as_json(processor_, *this,
                                            /*keeps_space_mark=*/!space_mark_as_bytes_.empty())}};
  }

 private:
  bool load() {
    try {
      return processor_.LoadFromSerializedProto(source).ok();
    } catch (const std::exception&) {  // from the library's trie, such as for a piece with a NUL
      return false;
    }
  }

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

  // None where a word's ids may depend on what is around it.
  [[nodiscard]] std::optional<WordCutter> make_cutter() const {
    const SentencePieceFields fields(source);
    if (fields.kind != SentencePieceFields::kBpe || !fields.character_map.empty() ||
        fields.removes_extra_spaces || fields.adds_leading_space != drops_leading_space ||
        !processor_.IsByte(processor_.PieceToId("<0x00>"))) {
      return std::nullopt;
    }
    WordCutter cutter(drops_leading_space);
    for (Token token = 0; token < processor_.GetPieceSize(); ++token) {
      if (processor_.IsUnused(token)) return std::nullopt;
      if (!processor_.IsUnknown(token)) cutter.add_token(bytes[token]);
    }
    return cutter;
  }

  void encode_with_library(std::string_view text, std::vector<Token>& tokens) const {
    std::vector<int> ids;
    const auto status = processor_.Encode(text, &ids);
    if (!status.ok()) throw std::runtime_error("SentencePiece failed: " + status.ToString());
    tokens.insert(tokens.end(), ids.begin(), ids.end());
  }

  void encode_words(std::string_view text, std::vector<Token>& tokens, WordCache* words) const {
    if (words == nullptr || !cutter_) return encode_with_library(text, tokens);
    for (bool is_first = true; !text.empty(); is_first = false) {
      std::string_view word = cutter_->take_word(text);
      if (drops_leading_space && !is_first) word.remove_prefix(1);  // the library puts it back
      words->append(word, tokens, std::bind_front(&SentencePieceCodec::encode_with_library, this));
    }
  }

  void encode_plain(std::string_view text, std::vector<Token>& tokens, WordCache* words) const {
    const std::vector<Token>& mark = space_mark_as_bytes_;
    while (true) {
      const std::size_t end = mark.empty() ? std::string_view::npos : text.find(kSpaceMark);
      encode_words(text.substr(0, end), tokens, words);
      if (end == std::string_view::npos) return;
      tokens.insert(tokens.end(), mark.begin(), mark.end());
      text.remove_prefix(end + kSpaceMark.size());
    }
  }

  sentencepiece::SentencePieceProcessor processor_;
  std::vector<Token> space_mark_as_bytes_;  // empty where that spelling would not round-trip
  std::optional<WordCutter> cutter_;
};

}  // namespace

std::shared_ptr<const Codec> sentencepiece_codec(std::string serialized, bool adds_bos) {
  return std::make_shared<SentencePieceCodec>(std::move(serialized), adds_bos);
}

}  // namespace trainyard::data
