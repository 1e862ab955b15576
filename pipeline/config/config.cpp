#include "pipeline/config/config.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "pipeline/config/spelling.h"
#include "pipeline/config/toml_text.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

bool contains(const SettingList& list, const AnySetting* setting) {
  return std::ranges::find(list, setting) != list.end();
}

bool is_table(const SettingList& all, const std::string& key) {
  return std::ranges::any_of(
      all, [&](const AnySetting* known) { return known->key.starts_with(key + "."); });
}

void assign(AnySetting& setting, const Assignment& assignment, const fs::path& base) {
  setting.origin = assignment.origin;
  setting.base = base;
  std::optional<Json> value = setting.normalized(assignment.value);
  if (!value && assignment.as_typed && !assignment.value.is_array()) {
    value = setting.normalized(*assignment.as_typed);
  }
  if (!value) {
    setting.refuse(
        fmt::format("must be {}, but is {}", setting.expected, toml_value(assignment.value)));
  }
  if (setting.holds_paths) {
    for (Json& path : *value) path = resolve_path(base, path).string();  // a lone string too
  }
  setting.value = *value;
}

}  // namespace

Config::Config(const std::vector<Source>& sources) {
  for (const Source& source : sources) apply(source);
  derive_model_shape();
  if (const auto problem = models::find_shape_problem(model_spec(1))) {
    const AnySetting* blamed = find("model." + problem->field);
    (blamed->given() ? *blamed : model.width).refuse(problem->message);
  }
  if (run.time_limit.has_value() && *checkpoint.keep == 0) {
    run.time_limit.refuse("would lose all work, as checkpoint.keep is 0; remove one of the two");
  }
  if (train.pause_at.has_value() && *checkpoint.keep == 0) {
    train.pause_at.refuse("needs a checkpoint to go on from, but checkpoint.keep is 0");
  }
  if (checkpoint.best.has_value() && *train.validate_every == 0) {
    checkpoint.best.refuse("needs validations during training; set train.validate_every above 0");
  }
}

AnySetting* Config::find(std::string_view key) const {
  const auto found = std::ranges::find(all_, key, &AnySetting::key);
  return found == all_.end() ? nullptr : *found;
}

AnySetting& Config::require(const std::string& key, const std::string& origin) const {
  if (AnySetting* setting = find(key)) return *setting;
  std::vector<std::string> keys;
  for (const AnySetting* known : all_) keys.push_back(known->key);
  const std::string problem =
      is_table(all_, key)
          ? fmt::format("{} is a table; set one of its keys", key)
          : fmt::format("unknown key {}; did you mean {}?", key, nearest_key(key, keys));
  throw std::invalid_argument(
      fmt::format("{}: {} (`trainyard settings` lists all keys)", origin, problem));
}

void Config::apply(const Source& source) {
  if (!source.file.empty()) files_.push_back(source.file);
  SettingList assigned;
  for (const Assignment& assignment : source.assignments) {
    if (assignment.value == Json::object() && is_table(all_, assignment.key)) continue;
    if (assignment.key.starts_with(sweep.matrix.key + ".")) {
      sweep.matrix.refuse(fmt::format("is set as a whole, as in --set '{}={{{} = [...]}}'",
                                      sweep.matrix.key,
                                      assignment.key.substr(sweep.matrix.key.size() + 1)));
    }
    assigned.push_back(&require(assignment.key, assignment.origin));
    assign(*assigned.back(), assignment, source.base);
  }
  for (const AnySetting* setting : assigned) clear_what_is_replaced(*setting, assigned);
}

void Config::clear_what_is_replaced(const AnySetting& setting, const SettingList& in_same_source) {
  const std::vector<SettingList> rival_groups{
      {&train.steps, &train.epochs, &train.tokens},
      {&tokenizer.vocab_size, &tokenizer.path},
      {&data.validation, &data.validation_fraction},
      {&optimizer.warmup_steps, &optimizer.warmup_fraction}};
  for (const SettingList& rivals : rival_groups) {
    if (!contains(rivals, &setting)) continue;
    for (AnySetting* rival : rivals) {
      if (rival == &setting) continue;
      if (contains(in_same_source, rival)) {
        setting.refuse(fmt::format("cannot be set together with {} ({}); remove one", rival->key,
                                   rival->origin));
      }
      rival->clear();
    }
  }
  if (&setting != &model.size) return;
  for (Whole* shape : {&model.layers, &model.width, &model.heads, &model.kv_heads, &model.ffn_width,
                       &model.context}) {
    if (!contains(in_same_source, shape)) shape->clear();
  }
}

void Config::derive_model_shape() {
  const models::Architecture& architecture = *models::find_architecture(*model.architecture);
  const models::Preset& preset =
      *std::ranges::find(architecture.presets, *model.size, &models::Preset::size);
  const auto derive = [](AnySetting& setting, Json value) {
    if (!setting.has_value()) setting.value = std::move(value);
  };
  derive(model.layers, preset.layers);
  derive(model.width, preset.width);
  derive(model.heads, preset.heads);
  derive(model.kv_heads, model.heads.given() ? *model.heads : preset.kv_heads);
  derive(model.ffn_width, architecture.default_ffn_width(*model.width));
  derive(model.context, preset.context);
  derive(model.tie_embeddings, architecture.ties_embeddings);
}

fs::path Config::run_dir() const {
  const fs::path name = files_.empty() ? "run" : files_.back().stem();
  return run.dir.value_or(fs::current_path() / "runs" / name);
}

fs::path Config::sweep_dir() const { return sweep.dir.value_or(run_dir().string() + "-sweep"); }

fs::path Config::cache_dir() const {
  return data.cache_dir.value_or(run_dir().parent_path() / ".data");
}

models::ModelSpec Config::model_spec(std::int64_t vocabulary) const {
  return {.architecture = *model.architecture,
          .layers = *model.layers,
          .width = *model.width,
          .heads = *model.heads,
          .kv_heads = *model.kv_heads,
          .ffn_width = *model.ffn_width,
          .context = *model.context,
          .vocabulary = vocabulary,
          .tie_embeddings = *model.tie_embeddings,
          .norm_epsilon = *model.norm_epsilon,
          .rope_theta = *model.rope_theta};
}

Json Config::values(Effect effect) const {
  Json values = Json::object();
  for (const AnySetting* setting : all_) {
    if (setting->effect == effect) values[setting->key] = setting->value;
  }
  return values;
}

}  // namespace trainyard
