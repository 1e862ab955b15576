#include "pipeline/run/stored_config.h"

#include <algorithm>

#include "data/corpus/file_search.h"
#include "pipeline/config/toml_text.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

void follow_move(Assignment& assignment, const RunFolder& run, const Manifest& manifest) {
  const auto is_there = [&](const fs::path& path) {
    return fs::exists(path) || !data::find_files(path, {}).empty();
  };
  for (Json& stored : assignment.value) {  // a lone string too
    if (!stored.is_string() || !stored.get<std::string>().starts_with('/'))
      continue;  // a hub name or URL
    if (is_there(resolve_path(run.path(), stored))) continue;
    const fs::path moved = assignment.key == "tokenizer.path"
                               ? run.tokenizer()
                               : run.moved_along(stored.get<std::string>(), manifest);
    if (is_there(moved)) stored = moved.string();
  }
}

// Whether a search for the corpus could come across this file.
bool lies_in_corpus(const fs::path& file, const DataSettings& data) {
  const auto could_match = [&](const fs::path& pattern) {
    const std::string text = pattern;
    const std::size_t wildcard = text.find_first_of("*?[");
    return file.string().starts_with(wildcard == std::string::npos ? text + "/"
                                                                   : text.substr(0, wildcard));
  };
  return std::ranges::any_of(data.train.value_or({}), could_match) ||
         std::ranges::any_of(data.validation.value_or({}), could_match);
}

}  // namespace

Json portable_values(const Config& config) {
  Json values = Json::object();
  for (const AnySetting* setting : config.all()) {
    if (belongs_to_run(setting->effect)) values[setting->key] = setting->value;
  }
  values.erase(config.run.dir.key);
  values.erase(config.run.time_limit.key);
  values.erase(config.train.pause_at.key);
  // Spelled out, it would keep a layout of examples from being recognized.
  if (!config.data.text_field.given()) values.erase(config.data.text_field.key);
  // Only a config's own files are skipped by themselves.
  Paths excluded = config.data.exclude.value_or({});
  for (const fs::path& file : config.files()) {
    if (lies_in_corpus(file, config.data) && std::ranges::count(excluded, file) == 0)
      excluded.push_back(file);
  }
  if (!excluded.empty()) values[config.data.exclude.key] = excluded;
  return values;
}

void write_stored_config(const RunFolder& run, const Config& config, const std::string& precision) {
  Json values = portable_values(config);
  values[config.train.precision.key] = precision;
  // A flag that chose the hardware was meant for one launch.
  for (const AnySetting* setting : std::initializer_list<const AnySetting*>{
           &config.run.device, &config.run.processes, &config.run.threads,
           &config.run.max_gpu_memory, &config.train.micro_batch_size, &config.train.recompute,
           &config.train.shard, &config.train.offload, &config.train.kernels,
           &config.train.cuda_graphs}) {
    if (setting->from_command_line()) values[setting->key] = setting->default_value;
  }
  data::write_atomically(run.config_file(),
                         "# All settings of this run. `trainyard run FOLDER` continues it.\n" +
                             toml_document(config.all(), values));
}

std::vector<Source> read_stored_config(const RunFolder& run) {
  const Manifest manifest = run.read_manifest().value();
  std::vector<Source> sources = read_config_file(run.config_file());
  Config declared({});
  for (Assignment& assignment : sources.back().assignments) {
    declared.declare(assignment.key);
    const AnySetting* setting = declared.find(assignment.key);
    if (setting != nullptr && setting->holds_paths()) follow_move(assignment, run, manifest);
  }
  sources.back().assignments.push_back({"run.dir", run.path().string(), shown(run.path())});
  return sources;
}

}  // namespace trainyard
