#include "pipeline/stages/identity.h"

#include <fmt/format.h>

#include "data/remote/url.h"
#include "data/storage/content_hash.h"
#include "data/tokenizer/tokenizer.h"
#include "pipeline/checkpoint/record.h"
#include "pipeline/config/toml_text.h"
#include "pipeline/evaluate/tasks/task.h"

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
  const Path& chat_template = config.data.chat_template;
  identity[chat_template.key] =
      chat_template.has_value() ? Json(data::hash_file(*chat_template)) : Json();
  identity[config.train.from.key] = nullptr;
  identity[config.model.pretrained.key] = nullptr;
  return identity;
}

Json evaluation_identity(const Config& config) {
  for (const TaskSettings& settings : config.tasks) const tasks::Task checked(settings);
  Json identity = Json::object();
  for (const AnySetting* setting : config.all()) {
    if (setting->effect == Effect::kEvaluation && setting->has_value())
      identity[setting->key] = setting->value;
  }
  for (const TaskSettings& task : config.tasks) {
    for (const Path* path : {&task.path, &task.labels, &task.fewshot_path, &task.fewshot_labels}) {
      if (path->has_value() &&
          (remote::is_url((**path).string()) || std::filesystem::exists(**path)))
        identity[path->key] =
            fmt::to_string(fmt::join(data::hash_files(tasks::files_of(task, *path)), ""));
    }
    if (task.scorer.has_value())
      identity[task.scorer.key] =
          Json::array({task.scorer.value, data::hash_files(task.scorer_files())});
  }
  if (*config.train.document_mask) identity[config.train.document_mask.key] = true;
  return identity;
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

bool may_differ_from_source(const Change& change) {
  return (change.key.starts_with("train.") && change.key != "train.objective") ||
         (change.key.starts_with("optimizer.") && change.key != "optimizer.name");
}

void check_can_go_on_from(const std::filesystem::path& checkpoint, const Config& config,
                          const Json& identity) {
  std::vector<Change> changes =
      changes_between(config, CheckpointRecord::read(checkpoint).identity, identity);
  const Number& warmup = config.optimizer.warmup_fraction;
  if (warmup.given() && std::ranges::count(changes, warmup.key, &Change::key) > 0) {
    warmup.refuse(
        "a run with train.from keeps its source's warm-up; for another, set "
        "optimizer.warmup_steps");
  }
  for (const auto& [setting, what] : {std::pair(&config.optimizer.name, "optimizer"),
                                      std::pair(&config.train.objective, "objective")}) {
    if (std::ranges::count(changes, setting->key, &Change::key) == 0) continue;
    setting->refuse(fmt::format(
        "a run with train.from goes on with its source's {}; to take its weights alone, "
        "set model.pretrained",
        what));
  }
  std::erase_if(changes, may_differ_from_source);
  if (!changes.empty()) {
    config.train.from.refuse(
        fmt::format("only keys under [train] and [optimizer] may differ from {}, but{}",
                    shown(checkpoint), listed(changes)));
  }
}

}  // namespace trainyard
