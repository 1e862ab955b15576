#include "pipeline/config/config.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "data/remote/url.h"
#include "data/text/regex.h"
#include "data/text/white_space.h"
#include "pipeline/config/spelling.h"
#include "pipeline/config/toml_text.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

bool contains(const SettingList& list, const AnySetting* setting) {
  return std::ranges::find(list, setting) != list.end();
}

std::string resolved(const AnySetting& setting, const std::string& path, const fs::path& base) {
  if (setting.names == Names::kModel) return resolve_model(base, path);
  if (!remote::is_url(path)) return resolve_path(base, path);
  if (setting.names != Names::kPathsOrUrls)
    setting.refuse("must be a local path, not a URL; run.mirror keeps a copy of a run in S3");
  if (const std::string problem = remote::problem_with_url(path); !problem.empty())
    setting.refuse("the URL " + problem);
  return path;
}

std::string without_last_slash(std::string url) {
  if (url.ends_with('/')) url.pop_back();
  return url;
}

// A bucket's name cannot take an ending.
std::string mirror_beside(const std::string& url, const std::string& kind) {
  if (url.empty()) return "";
  return url + (remote::S3Url(url).key.empty() ? "/" : "-") + kind;
}

void assign(AnySetting& setting, const Assignment& assignment, const fs::path& base) {
  setting.origin = assignment.origin;
  setting.base = base;
  std::optional<Json> value = setting.normalized(assignment.value);
  if (!value && assignment.as_typed && !assignment.value.is_array()) {
    value = setting.normalized(*assignment.as_typed);
  }
  if (!value) {
    const std::string shown_value = toml_value(assignment.value);
    const bool may_hold_secret = data::Regex(R"((?s).*://\S*[@?].*)").matches(shown_value);
    setting.refuse("must be " + setting.expected +
                   (may_hold_secret ? "" : ", but is " + shown_value));
  }
  if (setting.holds_paths()) {
    for (Json& path : *value) path = resolved(setting, path, base);  // a lone string too
  }
  setting.value = *value;
}

}  // namespace

Config::Config(const std::vector<Source>& sources) {
  for (const Source& source : sources) apply(source);
  check_mup();
  if (model.pretrained.has_value()) {
    defer_to_pretrained();
  } else {
    derive_model_shape();
  }
  for (TaskSettings& task : tasks) {
    task.cache_dir = cache_dir();
    task.check();
  }
  // Or the run would be restored from the mirror of the one that it is to stand beside.
  if (const std::string url = run_mirror();
      !url.empty() && run.dir.origin == "--name" && !run.mirror.from_command_line()) {
    const fs::path key = fs::path(remote::S3Url(url).key).parent_path() / run_dir().filename();
    run.mirror.value = fmt::format("s3://{}/{}", remote::S3Url(url).bucket, key.string());
  }
  check_fine_tuning();
  check_lora();
  if (const std::size_t entries = data.train.value_or({}).size();
      data.weights.has_value() && data.weights.value.size() != entries)
    data.weights.refuse(
        fmt::format("needs one number for each entry of data.train, which has {}", entries));
  check_sweep_metric();
  nightly.check();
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
  const std::string problem = is_table(key) ? fmt::format("{} is a table; set one of its keys", key)
                                            : "unknown key " + key + suggest_setting(key, keys);
  throw std::invalid_argument(
      fmt::format("{}: {} (`trainyard settings` lists all keys)", origin, problem));
}

void Config::declare(const std::string& key) {
  const std::string name = task_named_in(key);
  if (!name.empty() && std::ranges::count(tasks, name, &TaskSettings::name) == 0)
    tasks.emplace_back(all_, name);
  nightly.models.declare(key);
  deploy.env.declare(key);
  deploy.node_selector.declare(key);
}

bool Config::is_table(const std::string& key) const {
  if (key + "." == kTasksPrefix || key == nightly.models.key || key == deploy.env.key ||
      key == deploy.node_selector.key) {
    return true;
  }
  return std::ranges::any_of(
      all_, [&](const AnySetting* known) { return known->key.starts_with(key + "."); });
}

void Config::apply(const Source& source) {
  if (!source.file.empty()) files_.push_back(source.file);
  SettingList assigned;
  for (const Assignment& assignment : source.assignments) {
    declare(assignment.key);
    if (assignment.value == Json::object() && is_table(assignment.key)) continue;
    if ((assignment.key + ".").starts_with(kTasksPrefix) && task_named_in(assignment.key).empty()) {
      throw std::invalid_argument(
          fmt::format("{}: {}: a task is a table [evaluate.tasks.NAME] with the keys kind and path",
                      assignment.origin, assignment.key));
    }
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
  const std::vector<SettingList> exclusive_groups{
      {&train.steps, &train.epochs, &train.tokens},
      {&tokenizer.vocab_size, &tokenizer.path},
      {&model.size, &model.pretrained},
      {&data.text_field, &data.prompt, &data.messages_field},
      {&data.text_field, &data.response, &data.messages_field},
      {&data.validation, &data.validation_fraction},
      {&optimizer.warmup_steps, &optimizer.warmup_fraction}};
  for (const SettingList& exclusive : exclusive_groups) {
    if (!contains(exclusive, &setting)) continue;
    for (AnySetting* other : exclusive) {
      if (other == &setting) continue;
      if (contains(in_same_source, other)) {
        setting.refuse(fmt::format("cannot be set together with {} ({}); remove one", other->key,
                                   other->origin));
      }
      other->clear();
    }
  }
  if (&setting == &model.pretrained) {
    for (AnySetting* inherited : settings_of_pretrained()) {
      if (!contains(in_same_source, inherited)) inherited->reset();
    }
  } else if (&setting != &model.size) {
    return;
  }
  for (Whole* shape : {&model.layers, &model.width, &model.heads, &model.kv_heads, &model.ffn_width,
                       &model.context, &model.head_width}) {
    if (!contains(in_same_source, shape)) shape->clear();
  }
}

void Config::derive_model_shape() {
  const models::Family& family = *models::find_family(*model.architecture);
  const models::Preset& preset =
      *std::ranges::find(family.presets, *model.size, &models::Preset::size);
  const auto derive = [](AnySetting& setting, Json value) {
    if (!setting.has_value()) setting.value = std::move(value);
  };
  derive(model.layers, preset.layers);
  derive(model.width, preset.width);
  derive(model.heads, preset.heads);
  derive(model.kv_heads, model.heads.given() ? *model.heads : preset.kv_heads);
  derive(model.ffn_width, family.default_ffn_width(*model.width));
  derive(model.context, preset.context);
  derive(model.tie_embeddings, family.ties_embeddings());
  if (const auto problem = models::find_problem(model_shape(1), model_options())) {
    const AnySetting* blamed = find("model." + problem->setting);
    (blamed->given() ? *blamed : model.width).refuse(problem->message);
  }
}

SettingList Config::settings_of_pretrained() {
  return {&model.architecture,    &model.size,
          &model.layers,          &model.width,
          &model.heads,           &model.kv_heads,
          &model.ffn_width,       &model.tie_embeddings,
          &model.norm_epsilon,    &model.rope_theta,
          &model.head_width,      &model.sliding_window,
          &model.init_std,        &model.embedding_init_std,
          &tokenizer.path,        &tokenizer.vocab_size,
          &tokenizer.sample_bytes};
}

void Config::defer_to_pretrained() {
  for (AnySetting* setting : settings_of_pretrained()) {
    if (setting->given()) {
      setting->refuse(fmt::format("comes from model.pretrained ({}); remove one of the two",
                                  model.pretrained.origin));
    }
    setting->clear();
  }
  if (!optimizer.lr.given()) optimizer.lr.value = *lora.rank > 0 ? 2e-4 : 5e-5;
  if (train.steps.has_value() && !train.steps.given()) {
    train.steps.clear();
    train.epochs.value = 1.0;
  }
}

void Config::use_dpo_defaults() const {
  const auto derive = [&](const AnySetting& setting, Json value) {
    if (!setting.given()) find(setting.key)->value = std::move(value);
  };
  if (model.pretrained.has_value()) derive(optimizer.lr, *lora.rank > 0 ? 1e-5 : 1e-6);
  derive(sweep.metric, "validation.reward_accuracy");
}

void Config::check_fine_tuning() const {
  if (data.prompt.has_value() != data.response.has_value()) {
    (data.prompt.has_value() ? data.prompt : data.response)
        .refuse("data.prompt and data.response go together; set both");
  }
  for (const std::string& name : tokenizer.add_special_tokens.value_or({})) {
    if (trainyard::data::trim(name).empty())
      tokenizer.add_special_tokens.refuse("holds a blank token; remove it");
  }
}

void Config::check_mup() const {
  if (model.base_width.has_value() && model.pretrained.has_value())
    model.base_width.refuse(
        "muP is for a new model, since it sets the initial weights; remove it or model.pretrained");
  if (model.base_heads.has_value() && !model.base_width.has_value())
    model.base_heads.refuse("has no effect without model.base_width; set that too");
}

void Config::check_lora() const {
  if (*lora.rank > 0 && !model.pretrained.has_value())
    lora.rank.refuse("adapters need a model to adapt; set model.pretrained, or remove [lora]");
  // A sweep may compare a rank of 0 with others, so only a rank that nobody has set is an
  // oversight.
  for (const AnySetting* setting : all_) {
    if (setting->key.starts_with("lora.") && setting->given() && !lora.rank.given())
      setting->refuse("has no effect without a rank; set lora.rank too, such as to 16");
  }
  if (*model.quantize != "none" && *lora.rank == 0)
    model.quantize.refuse("quantized weights cannot be trained; set lora.rank, such as to 16");
}

void Config::check_sweep_metric() const {
  std::vector<std::string> known{"validation.bits_per_byte",
                                 "validation.loss",
                                 "validation.perplexity",
                                 "validation.reward_accuracy",
                                 "validation.reward_margin",
                                 "train.loss",
                                 "train.seconds",
                                 "train.tokens_per_s"};
  const bool is_known_early = std::ranges::count(known, *sweep.metric) > 0;
  for (const TaskSettings& task : tasks)
    std::ranges::move(task.scores(), std::back_inserter(known));
  if (std::ranges::count(known, *sweep.metric) == 0)
    sweep.metric.refuse(fmt::format("must be one of {}", fmt::join(known, ", ")));
  if (*sweep.early_stop && !is_known_early)
    sweep.metric.refuse("tasks are scored only at the end, so sweep.early_stop cannot use them");
}

fs::path Config::run_dir() const {
  const fs::path name = files_.empty() ? "run" : files_.back().stem();
  return run.dir.value_or(fs::current_path() / "runs" / name);
}

fs::path Config::sweep_dir() const { return sweep.dir.value_or(run_dir().string() + "-sweep"); }

fs::path Config::nightly_dir() const {
  return nightly.dir.value_or(run_dir().string() + "-nightly");
}

std::string Config::run_mirror() const { return without_last_slash(run.mirror.value_or("")); }

std::string Config::sweep_mirror() const { return mirror_beside(run_mirror(), "sweep"); }

std::string Config::nightly_mirror() const {
  return without_last_slash(nightly.mirror.value_or(mirror_beside(run_mirror(), "nightly")));
}

fs::path Config::cache_dir() const {
  return data.cache_dir.value_or(run_dir().parent_path() / ".data");
}

models::ModelShape Config::model_shape(std::int64_t vocabulary) const {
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
          .own_head_width = model.head_width.value_or(0)};
}

models::NewModelOptions Config::model_options() const {
  const Whole& window = model.sliding_window;
  return {*model.rope_theta, window.has_value() ? std::optional(*window) : std::nullopt};
}

models::ModelSpec Config::model_spec(std::int64_t vocabulary) const {
  models::ModelSpec spec = models::new_spec(model_shape(vocabulary), model_options());
  spec.dropout = *model.dropout;
  spec.initial = {*model.init_std, model.embedding_init_std.value_or(*model.init_std)};
  if (model.base_width.has_value()) {
    spec.mup.width = static_cast<double>(spec.width) / static_cast<double>(*model.base_width);
    const auto heads = static_cast<double>(spec.heads) /
                       static_cast<double>(model.base_heads.value_or(spec.heads));
    if (!model.head_width.has_value()) spec.mup.head_width = spec.mup.width / heads;
  }
  return spec;
}

Json Config::values(Effect effect) const {
  Json values = Json::object();
  for (const AnySetting* setting : all_) {
    if (setting->effect == effect) values[setting->key] = setting->value;
  }
  return values;
}

}  // namespace trainyard
