// A tokenizer's tokens, merges, special ids and chat template as GGUF metadata.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "data/chat/chat_template.h"
#include "data/text/regex.h"
#include "data/tokenizer/json/bpe.h"
#include "data/tokenizer/sentencepiece_export.h"
#include "models/formats/gguf/text_rules.h"

namespace trainyard::models::gguf {
namespace {

using data::Token;
using Json = nlohmann::json;

// Control and user-defined tokens are looked for in the text, and only the latter are printed.
enum TokenType : std::uint8_t {
  kNormal = 1,
  kControl = 3,
  kUserDefined = 4,
  kUnused = 5,
  kByte = 6
};

std::string with_marks(const std::string& name) {
  return data::replace_all(name, " ", data::kSpaceMark);
}

// Empty without a template that works.
std::string start_of_chats(const data::Tokenizer& tokenizer) {
  if (tokenizer.conventions().chat_template.empty()) return "";
  try {
    const data::ChatTemplate chats(tokenizer, /*knows_date=*/false);
    return chats.render(chats.start_of_probe(), /*awaits_response=*/true).bytes;
  } catch (const std::invalid_argument&) {
    return "";
  }
}

class Vocabulary {
 public:
  Vocabulary(const data::Tokenizer& tokenizer, std::int64_t embeddings, Description& description)
      : tokenizer_(tokenizer),
        description_(description),
        file_(tokenizer.as_json()),
        rules_(find_text_rules(file_.fields(), description)),
        chat_start_(start_of_chats(tokenizer)),
        names_(embeddings),
        types_(embeddings, kUnused) {}

  void describe() {
    list_tokens();
    if (rules_.pre_tokenizer.empty()) {
      describe_scores();
      describe_leading_space();
    } else {
      describe_merges();
    }
    describe_stripping();
    describe_special_ids();
    set("tokens", names_);
    set("token_type", types_);
    const std::string& chat_template = tokenizer_.conventions().chat_template;
    if (!chat_template.empty()) description_.metadata["tokenizer.chat_template"] = chat_template;
  }

 private:
  void set(const char* key, Value value) {
    description_.metadata[std::string("tokenizer.ggml.") + key] = std::move(value);
  }
  void set_id(const char* key, Token token) {
    if (token < std::ssize(names_)) set(key, static_cast<std::uint32_t>(token));
  }
  [[nodiscard]] Json added_tokens() const {
    return file_.fields().value("added_tokens", Json::array());
  }

  void list_tokens() {
    const bool has_marks = rules_.pre_tokenizer.empty();
    const data::Regex byte("<0x[0-9A-F]{2}>");
    const Json unknown = file_.fields()["model"].value("unk_token", Json());
    for (Token token = 0; token < std::ssize(names_); ++token) {
      const std::string name = token < tokenizer_.size() ? tokenizer_.name_of(token) : "";
      names_[token] = name.empty() ? fmt::format("[PAD{}]", token) : name;
      if (name.empty()) continue;
      if (has_marks && !tokenizer_.is_added(token)) names_[token] = with_marks(name);
      if (unknown == name) set_id("unknown_token_id", token);
      if (unknown != name) types_[token] = has_marks && byte.matches(name) ? kByte : kNormal;
    }
    for (const Json& added : added_tokens()) {
      const std::size_t token = added["id"];
      if (token >= names_.size()) continue;
      // Such runs of spaces come from the merges, and must be printed as spaces.
      if (has_marks && names_[token].starts_with(data::kSpaceMark)) continue;
      const bool is_special = added.value("special", false) || tokenizer_.stops_at(added["id"]);
      types_[token] = is_special ? kControl : kUserDefined;
    }
  }

  void describe_merges() {
    std::vector<std::string> merges;
    file_.for_each_merge([&](std::string_view left, std::string_view right) {
      merges.push_back(fmt::format("{} {}", left, right));
    });
    set("model", std::string("gpt2"));
    set("pre", rules_.pre_tokenizer);
    set("merges", merges);
  }

  // llama.cpp joins any two neighbours that spell a token, the one with the highest score first.
  void describe_scores() {
    constexpr float kNeverMerged = -1e9;
    const data::Bpe bpe(file_);
    std::vector<float> scores(names_.size(), kNeverMerged);
    float score = 0;
    file_.for_each_merge([&](std::string_view left, std::string_view right) {
      const std::size_t token = bpe.find(std::string(left).append(right)).value();
      score -= 1;
      if (token < scores.size()) scores[token] = std::max(scores[token], score);
    });
    std::vector<Token> parts;
    for (std::size_t token = 0; token < names_.size(); ++token) {
      if (types_[token] != kNormal) continue;
      const std::string& name = names_[token];
      parts.clear();
      bpe.encode(token < bpe.names().size() ? bpe.names()[token] : name, parts);
      if (parts.size() == 2 && types_.at(parts[0]) != kByte && types_.at(parts[1]) != kByte)
        refuse_tokenizer(fmt::format("no merge makes its token {}", Json(name).dump()));
      if (rules_.splits_at_spaces && name.find(data::kSpaceMark, 1) != std::string::npos)
        refuse_tokenizer(fmt::format("its token {} spans a space", Json(name).dump()));
    }
    set("model", std::string("llama"));
    set("pre", std::string("default"));
    set("scores", scores);
  }

  // Where llama.cpp cannot get both right, a chat model is made right for chats.
  void describe_leading_space() {
    const bool is_partial = rules_.adds_space && rules_.adds_space_only_first;
    const bool chats_get_none =
        is_partial && !chat_start_.empty() &&
        tokenizer_.is_added(tokenizer_.encode(chat_start_, data::TextKind::kMarkup).front());
    set("add_space_prefix", rules_.adds_space && !chats_get_none);
    if (!is_partial) return;
    description_.caveats.emplace_back(
        chats_get_none ? "so that chats get the right tokens, llama.cpp will put no space before a "
                         "plain prompt, as this tokenizer does; start such a prompt with one"
                       : "llama.cpp puts a space after each special token inside a text, and this "
                         "tokenizer does not");
  }

  // llama.cpp strips the white space after special tokens only in a model that is called Phi3.
  void describe_stripping() {
    std::vector<std::string> left_out;
    const bool can_be_phi3 =
        std::ranges::all_of(std::array{"<unk>", "<s>", "</s>", "<|endoftext|>"},
                            [&](const char* name) { return std::ranges::count(names_, name) > 0; });
    for (const Json& added : added_tokens()) {
      const bool strips_after = added.value("rstrip", false);
      if (strips_after && can_be_phi3) description_.metadata["general.name"] = std::string("Phi3");
      if (added.value("lstrip", false) || (strips_after && !can_be_phi3))
        left_out.push_back(added["content"]);
    }
    if (left_out.empty()) return;
    description_.caveats.push_back(fmt::format(
        "llama.cpp keeps the white space beside tokens such as {}, which this tokenizer strips",
        left_out.front()));
  }

  void describe_special_ids() {
    constexpr std::array kStopKeys{"eos_token_id", "eot_token_id", "eom_token_id"};
    const data::Conventions& special = tokenizer_.conventions();
    set_id("bos_token_id", special.begin);
    if (special.padding) set_id("padding_token_id", *special.padding);
    for (std::size_t index = 0; index < special.stops.size(); ++index) {
      if (index < kStopKeys.size()) {
        set_id(kStopKeys.at(index), special.stops[index]);
      } else {
        description_.caveats.push_back(
            fmt::format("GGUF holds three stop tokens, so llama.cpp may not stop at {}",
                        tokenizer_.name_of(special.stops[index])));
      }
    }
    // llama.cpp would put it before a chat too, where only the template decides for us.
    const bool chats_get_none = !chat_start_.empty() && tokenizer_.adds_bos_to(chat_start_);
    set("add_bos_token", tokenizer_.adds_bos() && !chats_get_none);
    set("add_eos_token", false);
    if (chats_get_none) {
      description_.caveats.push_back(
          fmt::format("the chat template has no BOS, so llama.cpp will add none; start a plain "
                      "prompt with {}",
                      tokenizer_.name_of(special.begin)));
    }
  }

  const data::Tokenizer& tokenizer_;
  Description& description_;
  data::ParsedTokenizerFile file_;
  TextRules rules_;
  std::string chat_start_;
  std::vector<std::string> names_;
  std::vector<std::int32_t> types_;
};

}  // namespace

void describe_tokenizer(const data::Tokenizer& tokenizer, std::int64_t embeddings,
                        Description& description) {
  Vocabulary(tokenizer, embeddings, description).describe();
}

}  // namespace trainyard::models::gguf
