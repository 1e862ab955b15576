#include "data/tokenizer/sentencepiece_export.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <sentencepiece_processor.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>
#include <unordered_map>

#include "data/text/regex.h"
#include "data/tokenizer/sentencepiece_fields.h"

namespace trainyard::data {
namespace {

using Json = nlohmann::json;
using Processor = sentencepiece::SentencePieceProcessor;
using Names = std::vector<std::string>;

std::string base64(std::string_view bytes) {
  std::string text((((bytes.size() + 2) / 3) * 4) + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

Json replacing(const char* kind, std::string_view pattern, const char* content) {
  return {{"type", "Replace"}, {"pattern", {{kind, pattern}}}, {"content", content}};
}

Json normalizer(const SentencePieceFields& fields, bool keeps_space_mark) {
  Json steps = Json::array();
  if (!fields.character_map.empty())
    steps.push_back(
        {{"type", "Precompiled"}, {"precompiled_charsmap", base64(fields.character_map)}});
  if (fields.removes_extra_spaces) steps.push_back(replacing("Regex", R"(\A +| +\z| (?= ))", ""));
  if (!keeps_space_mark) steps.push_back(replacing("String", kSpaceMark, " "));
  if (fields.adds_leading_space) steps.push_back({{"type", "Prepend"}, {"prepend", " "}});
  return steps.empty() ? Json() : Json{{"type", "Sequence"}, {"normalizers", steps}};
}

// SentencePiece takes the longest user-defined symbol first, and merges nothing with it.
Json symbol_splitter(const SentencePieceFields& fields, const Names& names) {
  Names symbols;
  for (const Token token : fields.user_defined) symbols.push_back(Regex::escape(names[token]));
  if (symbols.empty()) return nullptr;
  std::ranges::stable_sort(symbols, std::greater(), &std::string::size);
  return {{"type", "Split"},
          {"pattern", {{"Regex", fmt::format("{}", fmt::join(symbols, "|"))}}},
          {"behavior", "Isolated"},
          {"invert", false}};
}

bool is_ordinary(const Processor& processor, Token token) {
  return !processor.IsControl(token) && !processor.IsUnknown(token) && !processor.IsByte(token) &&
         !processor.IsUnused(token);
}

// SentencePiece joins any two tokens that spell a third, the one with the highest score first.
Json bpe_model(const Processor& processor, const SentencePieceFields& fields, const Names& names) {
  Json vocabulary = Json::object();
  std::set<std::string_view> ordinary;
  std::vector<Token> by_score;
  for (Token token = 0; token < std::ssize(names); ++token) {
    vocabulary[names[token]] = token;
    if (!is_ordinary(processor, token) || fields.user_defined.contains(token)) continue;
    ordinary.insert(names[token]);
    by_score.push_back(token);
  }
  std::ranges::stable_sort(by_score, {}, [&](Token token) { return -processor.GetScore(token); });
  Json merges = Json::array();
  for (const Token token : by_score) {
    const std::string_view name = names[token];
    for (std::size_t cut = 1; cut < name.size(); ++cut) {
      if (ordinary.contains(name.substr(0, cut)) && ordinary.contains(name.substr(cut)))
        merges.push_back(Json::array({name.substr(0, cut), name.substr(cut)}));
    }
  }
  return {{"type", "BPE"},       {"unk_token", names[processor.unk_id()]},
          {"fuse_unk", true},    {"ignore_merges", !fields.user_defined.empty()},
          {"vocab", vocabulary}, {"merges", merges}};
}

Json unigram_model(const Processor& processor, const Names& names) {
  constexpr float kNeverChosen = -1e9;
  Json vocabulary = Json::array();
  for (Token token = 0; token < std::ssize(names); ++token) {
    vocabulary.push_back(
        {names[token], is_ordinary(processor, token) ? processor.GetScore(token) : kNeverChosen});
  }
  return {{"type", "Unigram"}, {"unk_id", processor.unk_id()}, {"vocab", vocabulary}};
}

Json added_tokens(const Codec& codec) {
  Json added = Json::array();
  for (const std::optional<Token> token : std::set{codec.declared_bos, codec.declared_eos}) {
    if (!token) continue;
    added.push_back({{"id", *token},
                     {"content", codec.names[*token]},
                     {"special", true},
                     {"normalized", false},
                     {"single_word", false},
                     {"lstrip", false},
                     {"rstrip", false}});
  }
  return added;
}

Json post_processor(const Codec& codec) {
  if (!codec.automatic_bos) return nullptr;
  const std::string& name = codec.names[*codec.automatic_bos];
  const auto item = [](const char* kind, const std::string& id) {
    return Json{{kind, {{"id", id}, {"type_id", 0}}}};
  };
  const Json begin = item("SpecialToken", name);
  return {{"type", "TemplateProcessing"},
          {"single", {begin, item("Sequence", "A")}},
          {"pair", {begin, item("Sequence", "A"), begin, item("Sequence", "B")}},
          {"special_tokens",
           {{name, {{"id", name}, {"ids", {*codec.automatic_bos}}, {"tokens", {name}}}}}}};
}

Json decoder(const SentencePieceFields& fields) {
  Json steps{{{"type", "ByteFallback"}}, {{"type", "Fuse"}}};
  if (fields.adds_leading_space)
    steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  return {{"type", "Sequence"}, {"decoders", steps}};
}

}  // namespace

void check_can_export(std::string_view serialized) {
  const SentencePieceFields fields(serialized);
  if (fields.kind != SentencePieceFields::kBpe && fields.kind != SentencePieceFields::kUnigram)
    throw std::invalid_argument("is a word or character model; train a bpe or unigram one");
  if (fields.puts_spaces_last)
    throw std::invalid_argument("treat_whitespace_as_suffix is not supported; train it without");
}

std::string export_as_json(const Processor& processor, const Codec& codec, bool keeps_space_mark) {
  const SentencePieceFields fields(codec.source);
  Names names;
  for (const std::string& name : codec.names) names.push_back(replace_all(name, kSpaceMark, " "));
  Json model = fields.kind == SentencePieceFields::kBpe ? bpe_model(processor, fields, names)
                                                        : unigram_model(processor, names);
  model["byte_fallback"] = processor.IsByte(processor.PieceToId("<0x00>"));
  return Json{{"version", "1.0"},
              {"truncation", nullptr},
              {"padding", nullptr},
              {"added_tokens", added_tokens(codec)},
              {"normalizer", normalizer(fields, keeps_space_mark)},
              {"pre_tokenizer", symbol_splitter(fields, names)},
              {"model", model},
              {"post_processor", post_processor(codec)},
              {"decoder", decoder(fields)}}
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace trainyard::data
