#include "data/tokenizer/tokenizer_options.h"

#include <algorithm>
#include <array>

#include "data/tokenizer/json/json_codec.h"
#include "data/tokenizer/json/parsed_file.h"

namespace trainyard::data {
namespace {

using Json = nlohmann::json;

// `change` gets the file's fields, and returns those that are to differ.
template <class Change>
SharedCodec changed(const SharedCodec& codec, const Change& change) {
  const ParsedTokenizerFile file(codec->files().at(kTokenizerJsonFile));
  return json_codec(file.with(change(file.fields())), Json());
}

std::vector<Token> tokens_of(const Codec& codec, std::string_view text) {
  std::vector<Token> tokens;
  codec.encode(text, TextKind::kMarkup, tokens, nullptr);
  return tokens;
}

// At the start, and after an added token; with a space of the text's own, and without.
bool adds_spaces_alike(const Codec& one, const Codec& other) {
  const std::string added = one.added.empty() ? "" : one.names[*one.added.rbegin()];
  return std::ranges::all_of(
      std::array{"a" + added + "a", " a" + added + " a"},
      [&](const std::string& text) { return tokens_of(one, text) == tokens_of(other, text); });
}

Json llama_steps(bool adds_space, bool legacy) {
  const char* scheme = legacy ? "always" : "first";
  Json decoders{{{"type", "Replace"}, {"pattern", {{"String", "\u2581"}}}, {"content", " "}},
                {{"type", "ByteFallback"}},
                {{"type", "Fuse"}}};
  if (adds_space)
    decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  return {{"normalizer", nullptr},
          {"pre_tokenizer",
           {{"type", "Metaspace"},
            {"replacement", "\u2581"},
            {"prepend_scheme", adds_space ? scheme : "never"},
            {"split", false}}},
          {"decoder", {{"type", "Sequence"}, {"decoders", decoders}}}};
}

}  // namespace

SharedCodec with_special_tokens(const SharedCodec& codec, const std::vector<std::string>& names) {
  std::vector<std::string> all = codec->names;
  std::set<Token> added = codec->added;
  Json more = Json::array();
  for (const std::string& name : names) {
    const auto id = static_cast<Token>(std::ranges::find(all, name) - all.begin());
    if (!added.insert(id).second) continue;
    if (id == std::ssize(all)) all.push_back(name);
    more.push_back({{"id", id},
                    {"content", name},
                    {"special", true},
                    {"normalized", false},
                    {"single_word", false},
                    {"lstrip", false},
                    {"rstrip", false}});
  }
  if (more.empty()) return codec;
  return changed(codec, [&](const Json& fields) {
    Json entries = fields.value("added_tokens", Json::array());
    entries.insert(entries.end(), more.begin(), more.end());
    return Json{{"added_tokens", entries}};
  });
}

SharedCodec with_prefix_options(const SharedCodec& codec, const Json& settings,
                                const Json& model_type) {
  const auto has_class = [&](const std::string& name) {
    const Json given = settings.value("tokenizer_class", Json());
    return given == name || given == name + "Fast";
  };
  const Json prefix = settings.value("add_prefix_space", Json());
  const bool follows_class = model_type.is_null() || model_type == "llama" || model_type == "gpt2";
  SharedCodec other = codec;
  if (follows_class && has_class("LlamaTokenizer") &&
      std::ranges::count(codec->names, "<0x00>") > 0) {
    other = changed(codec, [&](const Json&) {
      return llama_steps(prefix != false, settings.value("legacy", Json()) == true);
    });
  } else if (follows_class && has_class("GPT2Tokenizer") &&
             (prefix == true) != (tokens_of(*codec, "a") == tokens_of(*codec, " a"))) {
    other = changed(codec, [&](const Json&) {
      return Json{{"pre_tokenizer",
                   {{"type", "ByteLevel"},
                    {"add_prefix_space", prefix == true},
                    {"trim_offsets", true},
                    {"use_regex", true}}}};
    });
  }
  // The fingerprint stays where the tokens do.
  return adds_spaces_alike(*codec, *other) ? codec : other;
}

}  // namespace trainyard::data
