#include "data/tokenizer/json/text_steps.h"

#include <utility>

#include "data/text/nfc.h"
#include "data/text/regex.h"
#include "data/tokenizer/json/byte_level.h"
#include "data/tokenizer/json/parts.h"

namespace trainyard::data {
namespace {

using Json = nlohmann::json;
using Place = Stretch::Place;

TextStep chain(const std::vector<TextStep>& steps) {
  constexpr std::size_t kMostSteps = 64;
  if (steps.size() > kMostSteps) refuse_unsupported("so long a Sequence");
  TextStep all = [](Stretch stretch, const StretchSink& sink) { sink(stretch); };
  for (const TextStep& step : steps) {
    all = [earlier = std::move(all), step](Stretch stretch, const StretchSink& sink) {
      earlier(stretch, [&](Stretch part) {
        if (!part.text.empty()) step(part, sink);
      });
    };
  }
  return all;
}

TextStep rewriting(std::function<std::string(Stretch)> rewrite) {
  return [rewrite = std::move(rewrite)](Stretch stretch, const StretchSink& sink) {
    sink({rewrite(stretch), stretch.place});
  };
}

// What a split makes of a match, or of the gap between two.
enum class Fate : std::uint8_t { kIsolated, kRemoved, kMergedWithPrevious };

TextStep splitting(std::string_view pattern, Fate of_match = Fate::kIsolated,
                   Fate of_gap = Fate::kIsolated) {
  return [=, regex = Regex(pattern)](Stretch stretch, const StretchSink& sink) {
    const auto pass_on = [&](const char* end, Fate fate) {
      const std::string_view part = stretch.text.substr(0, end - stretch.text.data());
      if (part.empty()) return;
      stretch.text.remove_prefix(part.size());
      const Place place = std::exchange(stretch.place, Place::kLater);
      if (fate != Fate::kRemoved) sink({part, place});
    };
    regex.for_each_match(stretch.text, [&](std::string_view match, std::string_view) {
      if (of_match != Fate::kMergedWithPrevious) pass_on(match.begin(), of_gap);
      if (of_gap != Fate::kMergedWithPrevious) pass_on(match.end(), of_match);
    });
    pass_on(stretch.text.end(), of_gap);
  };
}

TextStep starting_with(std::string prefix, bool only_first) {
  return rewriting([prefix = std::move(prefix), only_first](Stretch stretch) {
    const bool adds =
        !stretch.text.starts_with(prefix) &&
        (stretch.place == Place::kFirst || (stretch.place == Place::kLater && !only_first));
    return std::string(adds ? prefix : "").append(stretch.text);
  });
}

TextStep replacing(std::string from, std::string to) {
  return rewriting([from = std::move(from), to = std::move(to)](Stretch stretch) {
    return replace_all(stretch.text, from, to);
  });
}

std::string pattern_of(const Json& step) {
  const Json& pattern = step.at("pattern");
  return pattern.contains("Regex") ? pattern["Regex"].get<std::string>()
                                   : Regex::escape(pattern.at("String").get<std::string>());
}

TextStep read_replace(const Json& step) {
  const std::string content = step.at("content");
  if (!step.at("pattern").contains("Regex"))
    return replacing(step["pattern"].at("String"), content);
  return rewriting([regex = Regex(pattern_of(step)), content](Stretch stretch) {
    return regex.replace(stretch.text, content);
  });
}

TextStep read_split(const Json& step) {
  const Json& behavior = step.at("behavior");
  Fate fate = Fate::kIsolated;
  if (behavior == "Removed") {
    fate = Fate::kRemoved;
  } else if (behavior == "MergedWithPrevious") {
    fate = Fate::kMergedWithPrevious;
  } else if (behavior != "Isolated") {
    refuse_unsupported("a Split with the behavior " + behavior.dump());
  }
  return step.value("invert", false) ? splitting(pattern_of(step), Fate::kIsolated, fate)
                                     : splitting(pattern_of(step), fate);
}

void add_byte_level(const Json& step, std::vector<TextStep>& steps) {
  if (step.value("add_prefix_space", true)) steps.push_back(starting_with(" ", false));
  if (step.value("use_regex", true)) {  // contractions, words, numbers, punctuation, white space
    steps.push_back(
        splitting(R"('(?:[sdmt]|ll|ve|re)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+)|\s+(?!\S)|\s+)"));
  }
  steps.push_back(rewriting([](Stretch stretch) { return spell_bytes(stretch.text); }));
}

void add_metaspace(const Json& step, std::vector<TextStep>& steps) {
  const std::string mark = step.at("replacement");
  steps.push_back(replacing(" ", mark));
  if (metaspace_adds_space(step))
    steps.push_back(starting_with(mark, step.value("prepend_scheme", "") == "first"));
  const std::string escaped = Regex::escape(mark);
  if (step.value("split", true)) steps.push_back(splitting(escaped + "[^" + escaped + "]*"));
}

}  // namespace

bool metaspace_adds_space(const Json& metaspace) {
  return metaspace.value("add_prefix_space", true) &&
         metaspace.value("prepend_scheme", "always") != "never";
}

TextStep read_normalizer(const Json& normalizer) {
  std::vector<TextStep> steps;
  for (const Json& step : steps_of(normalizer, "normalizers")) {
    const std::string type = step.at("type");
    if (type == "Replace") {
      steps.push_back(read_replace(step));
    } else if (type == "NFC") {
      steps.push_back(rewriting([](Stretch stretch) { return to_nfc(stretch.text); }));
    } else if (type == "Prepend") {
      steps.push_back(rewriting([prefix = step.at("prepend").get<std::string>()](Stretch stretch) {
        return std::string(stretch.place == Place::kContinued ? "" : prefix).append(stretch.text);
      }));
    } else {
      refuse_unsupported("the normalizer " + type);
    }
  }
  return chain(steps);
}

TextStep read_pre_tokenizer(const Json& pre_tokenizer) {
  std::vector<TextStep> steps;
  for (const Json& step : steps_of(pre_tokenizer, "pretokenizers")) {
    const std::string type = step.at("type");
    if (type == "ByteLevel") {
      add_byte_level(step, steps);
    } else if (type == "Metaspace") {
      add_metaspace(step, steps);
    } else if (type == "Digits") {
      steps.push_back(splitting(step.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)"));
    } else if (type == "Split") {
      steps.push_back(read_split(step));
    } else {
      refuse_unsupported("the pre-tokenizer " + type);
    }
  }
  return chain(steps);
}

}  // namespace trainyard::data
