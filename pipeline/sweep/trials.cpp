#include "pipeline/sweep/trials.h"

#include <fmt/format.h>

#include <regex>
#include <sstream>

#include "data/storage/content_hash.h"
#include "pipeline/checkpoint/record.h"
#include "pipeline/config/toml_text.h"
#include "pipeline/model_source/model_lookup.h"
#include "pipeline/report/ranking.h"
#include "pipeline/run/stored_config.h"
#include "pipeline/run/sweep_folder.h"
#include "pipeline/stages/identity.h"
#include "pipeline/sweep/matrix.h"
#include "pipeline/train/schedule.h"

namespace trainyard::sweep {
namespace {

// The letter keeps spreadsheets and YAML from taking it for a number.
std::string id_of(const Json& settings) {
  return "t" + data::hash_text(settings.dump(-1, ' ', false, Json::error_handler_t::replace))
                   .substr(0, 11);
}

Json keys_under(const Json& values, std::initializer_list<const char*> prefixes) {
  Json chosen = Json::object();
  for (const auto& [key, value] : values.items()) {
    for (const char* prefix : prefixes) {
      if (key.starts_with(prefix)) chosen[key] = value;
    }
  }
  return chosen;
}

void refuse_lost_overrides(const Config& base, const Config& trial) {
  for (const AnySetting* setting : base.all()) {
    if (setting->from_command_line() && belongs_to_run(setting->effect) &&
        trial.find(setting->key)->origin != setting->origin) {
      setting->refuse(
          "would have no effect, as the sweep varies or replaces it; change the matrix");
    }
  }
}

}  // namespace

std::string Trial::describe() const {
  std::vector<std::string> parts;
  for (const auto& [key, value] : swept.items()) parts.push_back(key + "=" + toml_value(value));
  return fmt::format("{}", fmt::join(parts, " "));
}

void Trial::refuse(const std::invalid_argument& error) const {
  throw std::invalid_argument(fmt::format("{}\nin the trial {}", error.what(), describe()));
}

Trials::Trials(std::vector<Source> sources) : sources_(std::move(sources)), base_(sources_) {
  const SweepSettings& sweep = base_.sweep;
  if (base_.train.pause_at.has_value())
    base_.train.pause_at.refuse("is for single runs; use sweep.early_stop");
  // A trial has no use for them, and long lists would be copied for each.
  for (Source& source : sources_) {
    std::erase_if(source.assignments,
                  [](const Assignment& one) { return one.key.starts_with("sweep."); });
  }
  evaluation_identity(base_);  // a bad task is refused now, not by each trial
  const std::vector<Source> all = expand_matrix(base_);
  for (const Source& source : all) {
    try {
      add(make(source));
    } catch (const std::invalid_argument&) {
      // An adaptive search skips what does not go together, unless nothing does.
      if (!sweep.is_adaptive() || (&source == &all.back() && trials_.empty())) throw;
    }
  }
  if (tokenizers_.size() > 1 && report::depends_on_tokenizer(*sweep.metric)) {
    sweep.metric.refuse(report::kUseBitsPerByte);
  }
}

Trial Trials::make(Source source) {
  Trial trial{.swept = Json::object(), .source = std::move(source)};
  for (Assignment& assignment : trial.source.assignments) {
    trial.swept[assignment.key] = assignment.value;
    assignment.origin += " (sweep)";
  }
  try {
    const Json settings = identify(trial);
    tokenizers_.insert(tokenizer_of(trial, settings));
  } catch (const std::invalid_argument& error) {
    trial.refuse(error);
  }
  return trial;
}

const Trial* Trials::add(Trial trial) {
  return ids_.insert(trial.id).second ? &trials_.emplace_back(std::move(trial)) : nullptr;
}

void Trials::clear() {
  trials_.clear();
  ids_.clear();
}

// Returns what the id is made from. Defaults are left out, so that a release with more settings
// gives the same ids, and inputs count by their content, so that another host does.
Json Trials::identify(Trial& trial) {
  const Config config = config_of(trial);
  refuse_lost_overrides(base_, config);
  if (*base_.sweep.early_stop && *config.checkpoint.keep == 0) {
    config.checkpoint.keep.refuse("must be above 0, as sweep.early_stop pauses trials");
  }
  Inputs& inputs = inputs_of(trial, config);
  if (inputs.preparation.holds_pairs()) {
    config.use_dpo_defaults();
    base_.use_dpo_defaults();
    const std::string metric = *base_.sweep.metric;
    if (trial.swept.contains(config.dpo.beta.key) &&
        (metric.ends_with("_margin") || metric == "validation.loss" || metric == "train.loss"))
      base_.sweep.metric.refuse(
          "changes with dpo.beta, whatever the model has learned; use validation.reward_accuracy");
  } else if ((*base_.sweep.metric).starts_with("validation.reward_")) {
    base_.sweep.metric.refuse("only DPO has rewards; choose a metric that all trials have");
  }
  Json settings = identity_of(config, inputs.preparation.corpus());
  if (config.model.pretrained.has_value())
    settings[config.model.pretrained.key] = inputs.preparation.pretrained().fingerprint();
  if (inputs.source) {
    const CheckpointRecord record = CheckpointRecord::read(inputs.source->path());
    check_can_go_on_from(inputs.source->path(), config, settings);
    const Position start = record.progress.position();
    if (!config.train.epochs.has_value())
      check_ends_after(Schedule(config, {0, spec_from_config(config).context}, start), start,
                       config);
    settings[config.train.from.key] = record.checksums;
    // All start from this one, even if its run trains on.
    trial.source.assignments.push_back(
        {config.train.from.key, inputs.source->path().string(), config.train.from.origin});
  }
  for (const AnySetting* setting : config.all()) {
    const std::string& key = setting->key;
    // Trials that differ only in their placement are still different trials.
    if (trial.swept.contains(key) && setting->effect != Effect::kResult &&
        setting->effect != Effect::kInput) {
      settings[key] = trial.swept[key];
    }
    if (settings.value(key, Json()) == setting->default_value) settings.erase(key);
  }
  trial.id = id_of(settings);
  settings.erase(config.run.seed.key);
  trial.group = id_of(settings);
  return settings;
}

Json Trials::tokenizer_of(const Trial& trial, const Json& settings) {
  if (settings.contains("model.pretrained"))
    return inputs_of(trial, config_of(trial)).preparation.pretrained().tokenizer().fingerprint();
  return settings.contains("tokenizer.path") ? settings["tokenizer.path"]
                                             : keys_under(settings, {"tokenizer.", "data."});
}

Config Trials::config_of(const Trial& trial) const {
  std::vector<Source> sources = sources_;
  sources.push_back(trial.source);
  return Config(sources);
}

// Only what the user has set, so that best.toml is short and takes overrides like the original.
void Trials::write_config(const Trial& trial) const {
  const Config config = config_of(trial);
  Json values = portable_values(config);
  for (const AnySetting* setting : config.all()) {
    if (!setting->given() && setting != &config.data.exclude) values.erase(setting->key);
  }
  for (const TaskSettings& task : config.tasks) {  // by default it is the folder of the config
    if (task.scorer.has_value()) values[task.scorer_dir.key] = task.scorer_dir.value;
  }
  values.erase(config.run.mirror.key);  // a run from best.toml is another run
  values[config.data.cache_dir.key] = config.cache_dir();
  data::write_atomically(
      SweepFolder(base_.sweep_dir()).config_file(trial.id),
      fmt::format("# Trial {} of a sweep.\n{}", trial.id, toml_document(config.all(), values)));
}

std::size_t Trials::count_with(std::size_t points) const {
  return trials_.size() + (points * std::max<std::size_t>(1, base_.sweep.seeds.value.size()));
}

void Trials::write_index(std::size_t points_to_come) const {
  std::vector<ListedTrial> listed;
  listed.reserve(trials_.size());
  for (const Trial& trial : trials_) listed.push_back({trial.id, trial.group, trial.swept});
  const auto planned = static_cast<std::int64_t>(count_with(points_to_come));
  SweepFolder(base_.sweep_dir())
      .write_index({*base_.sweep.metric, Space(base_).edges(), planned}, listed);
}

Trials::Inputs::Inputs(const Trials& trials, const Trial& trial)
    : config(trials.config_of(trial)), preparation(config) {
  if (config.train.from.has_value()) source = find_checkpoint(*config.train.from);
}

Trials::Inputs& Trials::inputs_of(const Trial& trial, const Config& config) {
  Json all = Json::object();
  for (const AnySetting* setting : config.all()) all[setting->key] = setting->value;
  std::unique_ptr<Inputs>& inputs = inputs_[id_of(keys_under(
      all, {"data.", "tokenizer.", "train.from", "train.objective", "model.pretrained"}))];
  if (!inputs) inputs = std::make_unique<Inputs>(*this, trial);
  return *inputs;
}

void Trials::prepare_data(const Trial& trial) {
  Inputs& inputs = inputs_of(trial, config_of(trial));
  if (std::exchange(inputs.prepared, true)) return;
  inputs.preparation.prepare(
      inputs.source ? std::optional(data::Tokenizer::load(inputs.source->path())) : std::nullopt);
}

std::vector<const Trial*> Trials::named(const std::string& ids) const {
  std::vector<const Trial*> chosen;
  std::istringstream list(ids + ",");
  for (std::string start; std::getline(list, start, ',');) {
    const auto matches = [&](const Trial& trial) { return trial.id.starts_with(start); };
    if (const auto count = std::ranges::count_if(trials_, matches); count != 1) {
      throw std::invalid_argument(
          fmt::format("--trial {}: matches {} trials; --dry-run lists their ids", start, count));
    }
    const Trial* trial = &*std::ranges::find_if(trials_, matches);
    if (std::ranges::count(chosen, trial) == 0) chosen.push_back(trial);
  }
  return chosen;
}

std::vector<const Trial*> Trials::part(const std::string& which) const {
  std::smatch numbers;
  if (!std::regex_match(which, numbers, std::regex(R"(([1-9]\d{0,5})/([1-9]\d{0,5}))")) ||
      std::stoi(numbers[1]) > std::stoi(numbers[2])) {
    throw std::invalid_argument("--part " + which + ": must be I/N with I from 1 to N, as in 2/4");
  }
  if (base_.sweep.is_adaptive() && numbers[2] != "1") {
    base_.sweep.search.refuse(
        "tpe proposes each trial from the results of all earlier ones, so --part cannot divide the "
        "trials in advance; run it as one job with sweep.parallel slots, or choose random");
  }
  // Early stopping compares the means of seeds, so those stay together.
  std::map<std::string, std::size_t> places;
  std::vector<const Trial*> chosen;
  for (const Trial& trial : trials_) {
    const std::size_t place =
        places.try_emplace(*base_.sweep.early_stop ? trial.group : trial.id, places.size())
            .first->second;
    if (place % std::stoul(numbers[2]) + 1 == std::stoul(numbers[1])) chosen.push_back(&trial);
  }
  return chosen;
}

}  // namespace trainyard::sweep
