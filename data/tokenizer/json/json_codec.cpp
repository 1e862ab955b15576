#include "data/tokenizer/json/json_codec.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "data/text/json_text.h"
#include "data/text/regex.h"
#include "data/tokenizer/json/added_tokens.h"
#include "data/tokenizer/json/bpe.h"
#include "data/tokenizer/json/byte_level.h"
#include "data/tokenizer/json/parts.h"
#include "data/tokenizer/word_cache.h"

namespace trainyard::data {
namespace {

using Json = nlohmann::json;

// "<0x0A>" is a line break. Other names stay.
std::string fallback_byte(const std::string& name) {
  unsigned char byte = 0;
  const bool is_byte = name.size() == 6 && name.starts_with("<0x") && name.ends_with('>') &&
                       std::from_chars(&name[3], &name[5], byte, 16).ptr == &name[5];
  return is_byte ? std::string(1, static_cast<char>(byte)) : name;
}

class JsonCodec final : public Codec {
 public:
  JsonCodec(std::string text, const ParsedTokenizerFile& parsed, const Json& listed)
      : bpe_(parsed),
        cutter_(bpe_.make_cutter()),
        normalize_(read_normalizer(parsed.fields().value("normalizer", Json()))),
        split_into_words_(read_pre_tokenizer(parsed.fields().value("pre_tokenizer", Json()))) {
    const Json& file = parsed.fields();
    names = bpe_.names();
    base_size = std::ssize(names);
    Json entries = file.value("added_tokens", Json::array());
    for (const Json& token : entries) add_token(token);
    source = add_listed_tokens(listed, entries) ? parsed.with({{"added_tokens", entries}})
                                                : std::move(text);
    for (const Json& step : steps_of(file.value("post_processor", Json()), "processors"))
      read_post_processor(step);
    bytes = names;
    const std::vector<Json> decoders = steps_of(file.value("decoder", Json()), "decoders");
    if (decoders.empty()) refuse_unsupported("a file without a decoder");
    for (const Json& step : decoders) apply_decoder(step);
  }

  void encode(std::string_view text, TextKind kind, std::vector<Token>& tokens,
              WordCache* words) const override {
    const StretchSink word = [&](Stretch part) {
      while (!part.text.empty()) {
        encode_word(cutter_ ? cutter_->take_word(part.text) : std::exchange(part.text, {}), tokens,
                    words);
      }
    };
    const StretchSink ordinary = [&](Stretch part) { split_into_words_(part, word); };
    const StretchSink normalized = [&](Stretch part) {
      after_normalizing_.split(part, tokens, ordinary);
    };
    using enum Stretch::Place;
    before_normalizing_.split({text, kind == TextKind::kContinued ? kContinued : kFirst}, tokens,
                              [&](Stretch part) { normalize_(part, normalized); });
  }

  [[nodiscard]] std::map<std::string, std::string> files() const override {
    return {{kTokenizerJsonFile, source}};
  }

 private:
  void encode_word(std::string_view word, std::vector<Token>& tokens, WordCache* words) const {
    if (words == nullptr) return bpe_.encode(word, tokens);
    words->append(word, tokens, std::bind_front(&Bpe::encode, &bpe_));
  }

  void add_token(const Json& described) {
    const std::string name = described.at("content");
    if (described.value("single_word", false)) refuse_unsupported("single_word, of " + name + ",");
    const Token id = bpe_.find(name).value_or(static_cast<Token>(names.size()));
    if (described.at("id") != id) {
      throw std::invalid_argument(fmt::format("the added token {} has the id {}, but must have {}",
                                              name, described["id"].dump(), id));
    }
    if (id == std::ssize(names)) names.push_back(name);
    added.insert(id);
    AddedTokens::Entry entry{name, id, described.value("lstrip", false),
                             described.value("rstrip", false)};
    if (described.value("normalized", false)) {
      normalize_({name}, [&](Stretch spelled) { entry.spelling = spelled.text; });
      after_normalizing_.add(entry);
    } else {
      before_normalizing_.add(entry);
    }
  }

  // Takes those that continue the ids, also into `described`, and tells whether there were any.
  bool add_listed_tokens(const Json& listed, Json& described) {
    const std::size_t before = names.size();
    for (std::string id; listed.contains(id = std::to_string(names.size()));) {
      Json token = listed[id];
      if (!token.is_object() || std::ranges::count(names, token.value("content", "")) > 0) break;
      token["id"] = names.size();
      for (const char* option : {"special", "single_word", "lstrip", "rstrip"})
        token.emplace(option, false);
      token.emplace("normalized", token["special"] != true);
      add_token(token);
      described.push_back(std::move(token));
    }
    return names.size() > before;
  }

  void read_post_processor(const Json& step) {
    const std::string type = step.at("type");
    if (type == "ByteLevel") return;  // it only moves offsets
    if (type != "TemplateProcessing") refuse_unsupported("the post-processor " + type);
    const Json& items = step.at("single");
    if (items.empty() || items.size() > 2 || !items.back().contains("Sequence"))
      refuse_unsupported("a post-processor that adds more than a token before the text");
    if (items.size() == 1) return;
    const std::string name = items.at(0).at("SpecialToken").at("id");
    const Json& ids = step.at("special_tokens").at(name).at("ids");
    if (ids.size() != 1 || !ids.at(0).is_number_unsigned() || ids[0] >= names.size())
      throw std::invalid_argument("the post-processor's " + name + " is not one of the tokens");
    declared_bos = automatic_bos = ids[0].get<Token>();
  }

  void apply_decoder(const Json& step) {
    const auto rewrite = [&](const auto& change) {
      for (std::string& token : bytes) token = change(token);
    };
    const auto replace = [&](const std::string& from, const std::string& to) {
      rewrite([&](const std::string& token) { return replace_all(token, from, to); });
    };
    const std::string type = step.at("type");
    if (type == "ByteLevel") {
      rewrite(bytes_spelled_by);
    } else if (type == "ByteFallback") {
      rewrite(fallback_byte);
    } else if (type == "Replace" && step.at("pattern").contains("String")) {
      replace(step["pattern"]["String"], step.at("content"));
    } else if (type == "Metaspace") {
      replace(step.at("replacement"), " ");
      drops_leading_space = metaspace_adds_space(step);
    } else if (type == "Strip" && step.at("content") == " " && step.at("start") == 1 &&
               step.at("stop") == 0) {
      drops_leading_space = true;
    } else if (type != "Fuse") {
      refuse_unsupported("the decoder " + step.dump());
    }
  }

  Bpe bpe_;
  std::optional<WordCutter> cutter_;
  TextStep normalize_;
  TextStep split_into_words_;
  AddedTokens before_normalizing_;
  AddedTokens after_normalizing_;
};

}  // namespace

std::shared_ptr<const Codec> json_codec(std::string text, const Json& listed_tokens) {
  const ParsedTokenizerFile file(text);
  try {
    return std::make_shared<JsonCodec>(std::move(text), file, listed_tokens);
  } catch (const Json::exception& error) {
    throw std::invalid_argument(fmt::format("is no whole tokenizer ({})", cause_of(error)));
  }
}

}  // namespace trainyard::data
