#include "pipeline/stages/identity.h"

#include <fmt/format.h>

#include "data/tokenizer/tokenizer.h"
#include "pipeline/config/toml_text.h"

namespace trainyard {

Json identity_of(const Config& config, data::Corpus& corpus) {
  Json identity = config.values(Effect::kResult);
  identity.erase(config.model.size.key);  // the shape that it stands for is there
  identity[config.data.train.key] = corpus.content_hash(data::Split::kTrain);
  identity[config.data.validation.key] = config.data.validation.has_value()
                                             ? Json(corpus.content_hash(data::Split::kValidation))
                                             : Json();
  identity[config.tokenizer.path.key] =
      config.tokenizer.path.has_value()
          ? Json(data::Tokenizer::load(*config.tokenizer.path).fingerprint())
          : Json();
  identity[config.train.from.key] = nullptr;
  return identity;
}

std::int64_t vocabulary_of(const Config& config) {
  const TokenizerSettings& tokenizer = config.tokenizer;
  return tokenizer.path.has_value() ? data::Tokenizer::load(*tokenizer.path).size()
                                    : *tokenizer.vocab_size;
}

std::vector<Change> changes_between(const Config& config, const Json& earlier, const Json& now) {
  std::vector<Change> changes;
  for (const AnySetting* setting : config.all()) {
    if (!now.contains(setting->key)) continue;
    const Json before = earlier.value(setting->key, setting->default_value);
    const Json& after = now[setting->key];
    // "auto" goes on with what the first start chose.
    if (before == after || (setting == &config.train.precision && after == "auto")) continue;
    std::string description =
        fmt::format("was {}, is now {}", toml_value(before), toml_value(after));
    if (setting->effect == Effect::kInput) {
      description = after.is_null() ? "was set, is now unset" : "names other content than before";
    }
    if (setting->given()) description += " (" + setting->origin + ")";
    changes.push_back({setting->key, description});
  }
  return changes;
}

std::string listed(const std::vector<Change>& changes) {
  std::string lines;
  for (const Change& change : changes)
    lines += fmt::format("\n  {} {}", change.key, change.description);
  return lines;
}

}  // namespace trainyard
