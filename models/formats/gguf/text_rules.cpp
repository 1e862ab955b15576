#include "models/formats/gguf/text_rules.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "data/tokenizer/json/parts.h"
#include "data/tokenizer/json/text_steps.h"
#include "data/tokenizer/sentencepiece_export.h"

namespace trainyard::models::gguf {
namespace {

using Json = nlohmann::json;
using Steps = std::vector<Json>;

struct KnownPattern {
  const char* name;
  std::string pattern;
  bool ignores_merges;          // a word that is a token is taken whole
  bool is_approximate = false;  // llama.cpp knows upper case only in ASCII, and no marks in words
};

std::vector<KnownPattern> known_patterns() {
  const std::string contractions = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string leader = R"([^\r\n\p{L}\p{N}]?)";
  const std::string spaces = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
  const auto caseless = [&](const char* digits) {
    return contractions + "|" + leader + R"(\p{L}+|)" + digits + R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|)" +
           spaces;
  };
  const auto by_case = [&](const char* digits, const std::string& ending) {
    return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{5})",
                       leader, R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])", R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])",
                       ending, digits, spaces);
  };
  return {{"llama-bpe", caseless(R"(\p{N}{1,3})"), true},
          {"dbrx", caseless(R"(\p{N}{1,3})"), false},
          {"qwen2", caseless(R"(\p{N})"), false},
          {"tekken", by_case(R"(\p{N})", ""), true, true},
          {"gpt-4o", by_case(R"(\p{N}{1,3})", contractions + "?"), false, true}};
}

// Each known pattern covers all text, so keeping its matches alone is the same as isolating them.
bool splits_by(const Json& step, const std::string& pattern) {
  return step["type"] == "Split" && step["pattern"] == Json{{"Regex", pattern}} &&
         step["behavior"] == (step.value("invert", false) ? "Removed" : "Isolated");
}

std::string name_byte_level(const Steps& steps, bool ignores_merges, Description& description) {
  if (steps.back().value("add_prefix_space", true)) refuse_tokenizer("it adds a leading space");
  const bool has_gpt2_pattern = steps.back().value("use_regex", true);
  if (has_gpt2_pattern && !ignores_merges) {
    if (steps.size() == 1) return "gpt-2";
    if (steps.size() == 2 && steps[0] == Json{{"type", "Digits"}, {"individual_digits", true}})
      return "smollm";
  }
  for (const KnownPattern& known : known_patterns()) {
    if (has_gpt2_pattern || steps.size() != 2 || !splits_by(steps[0], known.pattern) ||
        ignores_merges != known.ignores_merges)
      continue;
    if (known.is_approximate) {
      description.caveats.emplace_back(
          "llama.cpp only approximates this tokenizer's split pattern. Its tokens differ in words "
          "with combining marks, as in Hindi or Thai, or with capitals outside ASCII");
    }
    return known.name;
  }
  refuse_tokenizer("its pre-tokenizer is none of those built into llama.cpp");
}

bool is_space(const Json& text) { return text == " " || text == std::string(data::kSpaceMark); }

// Gemma's Split finds no space, since its normalizer has replaced them all.
void add_sentencepiece_step(const Json& step, bool has_marks, TextRules& rules) {
  const std::string type = step["type"];
  const Json text = step.value("pattern", Json::object()).value("String", Json());
  if (type == "Prepend" && is_space(step["prepend"])) {
    rules.adds_space = true;
  } else if (type == "Metaspace" && is_space(step["replacement"])) {
    rules.adds_space |= data::metaspace_adds_space(step);
    rules.adds_space_only_first = step.value("prepend_scheme", "") == "first";
    rules.splits_at_spaces = step.value("split", true);
  } else if (!(type == "Replace" && is_space(text) && is_space(step["content"])) &&
             !(type == "Split" && text == " " && has_marks)) {
    refuse_tokenizer("llama.cpp lacks its step " + type);
  }
}

}  // namespace

void refuse_tokenizer(const std::string& reason) {
  throw std::invalid_argument(
      "llama.cpp would split text differently from this model's tokenizer, since " + reason +
      "; export it with --format hf");
}

TextRules find_text_rules(const Json& fields, Description& description) {
  const Steps normalizers = data::steps_of(fields.value("normalizer", Json()), "normalizers");
  const Steps splitters = data::steps_of(fields.value("pre_tokenizer", Json()), "pretokenizers");
  const Json& model = fields["model"];
  const bool ignores_merges = model.value("ignore_merges", false);
  if (model.value("type", "BPE") != "BPE") refuse_tokenizer("it is not BPE");
  if (!splitters.empty() && splitters.back()["type"] == "ByteLevel") {
    for (const Json& step : normalizers) {
      if (step["type"] != "NFC")
        refuse_tokenizer("llama.cpp lacks its step " + step["type"].get<std::string>());
      description.caveats.emplace_back(
          "llama.cpp does not normalize text to NFC, as this tokenizer does. Its tokens differ "
          "where accents are separate characters");
    }
    return {name_byte_level(splitters, ignores_merges, description)};
  }
  if (ignores_merges) refuse_tokenizer("it has user-defined symbols, or ignores its merges");
  TextRules rules;
  bool has_marks = false;
  for (const Steps& steps : {normalizers, splitters}) {
    for (const Json& step : steps) {
      add_sentencepiece_step(step, has_marks, rules);
      has_marks |= step.value("content", "") == data::kSpaceMark;
    }
  }
  if (!model.value("byte_fallback", false)) refuse_tokenizer("it has no byte fallback");
  return rules;
}

}  // namespace trainyard::models::gguf
