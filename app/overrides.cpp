#include "app/overrides.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include "pipeline/distributed/machine.h"
#include "pipeline/run/stored_config.h"

namespace trainyard::app {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAccumulation = "--gradient-accumulation";
constexpr const char* kBatchPerGpu = "--batch-size-per-gpu";

// The value for the flag's key; empty if the flag only asks for what happens anyway.
std::optional<std::string> value_of(const std::string& flag, const std::string& typed) {
  if (flag == "--name") {
    if (typed.empty() || typed.starts_with('.') || typed.find('/') != std::string::npos) {
      throw std::invalid_argument(
          "--name: must be a plain folder name; for a path, use --checkpoint-dir");
    }
    return "runs/" + typed;
  }
  if (flag == "--mixed-precision" && (typed == "no" || typed == "false")) return "fp32";
  if (flag == "--mixed-precision" && typed == "true") return "auto";
  if (flag == "--resume-from-checkpoint" && typed == "auto") return std::nullopt;
  if (flag == kAccumulation) return std::nullopt;  // needs the batch size first
  return typed;
}

[[noreturn]] void refuse_both(const std::string& first, const std::string& second,
                              const std::string& key) {
  throw std::invalid_argument(fmt::format("{} and {} both set {}; remove one", first, second, key));
}

void refuse_second_setter(const Source& source, const std::string& key, const std::string& flag) {
  const auto other = std::ranges::find(source.assignments, key, &Assignment::key);
  if (other != source.assignments.end()) refuse_both(other->origin, flag, key);
}

Source command_line(const Overrides& overrides) {
  Source source{.base = fs::current_path()};
  const auto add = [&](const std::string& key, const std::string& value,
                       const std::string& origin) {
    std::ranges::move(parse_override(key, value, origin), std::back_inserter(source.assignments));
  };
  for (const std::string& set : overrides.sets) {
    const std::size_t equals = set.find('=');
    if (equals == std::string::npos || equals == 0) {
      throw std::invalid_argument("--set " + set +
                                  ": must be KEY=VALUE, as in --set optimizer.lr=1e-3");
    }
    add(set.substr(0, set.find_last_not_of(' ', equals - 1) + 1), set.substr(equals + 1), "--set");
  }
  for (const ShortForm& form : short_forms()) {
    const auto typed = overrides.short_forms.find(form.flag);
    if (typed == overrides.short_forms.end()) continue;
    if (const std::optional<std::string> value = value_of(form.flag, typed->second)) {
      refuse_second_setter(source, form.key, form.flag);
      add(form.key, *value, form.flag);
    }
  }
  return source;
}

// The batch size is part of the result, so it stays what the run's first start made it.
Source batch_for_all_processes(const std::vector<Source>& sources, bool restart) {
  const Config config(sources);
  const RunFolder run(config.run_dir());
  const int processes = run.holds_run() && !restart
                            ? run.read_manifest().value().first_processes
                            : distributed::process_count(config, distributed::read_membership());
  const Whole& batch_size = config.train.batch_size;
  return {.assignments = {{batch_size.key, *batch_size * processes, kBatchPerGpu}}};
}

// As in training scripts: the batch size is what is in memory, and a step takes N of those.
Source accumulation(const std::vector<Source>& sources, const std::string& typed) {
  int times = 0;
  const auto [end, failure] = std::from_chars(typed.data(), typed.data() + typed.size(), times);
  if (failure != std::errc() || end != typed.data() + typed.size() || times < 1) {
    throw std::invalid_argument(
        fmt::format("{}: must be a whole number of at least 1, but is {}", kAccumulation, typed));
  }
  const Config config(sources);
  const TrainSettings& train = config.train;
  if (train.micro_batch_size.from_command_line()) {
    refuse_both(train.micro_batch_size.origin, kAccumulation, train.micro_batch_size.key);
  }
  const int processes = distributed::process_count(config, distributed::read_membership());
  return {.assignments = {{train.batch_size.key, *train.batch_size * times, kAccumulation},
                          {train.micro_batch_size.key,
                           (*train.batch_size + processes - 1) / processes, kAccumulation}}};
}

std::vector<Source> config_file_sources(const fs::path& named) {
  if (!fs::exists(named)) {
    throw std::invalid_argument(shown(named) +
                                ": no such config; `trainyard init` writes one to start from");
  }
  if (!fs::is_directory(named)) return read_config_file(named);
  const RunFolder run(named);
  if (!run.holds_run()) {
    const fs::path likely = named / "experiment.toml";
    throw std::invalid_argument(
        fmt::format("{}: is a folder, but no run folder; name a TOML file{}", shown(named),
                    fs::exists(likely) ? ", such as " + shown(likely) : ""));
  }
  return read_stored_config(run);
}

}  // namespace

const std::vector<ShortForm>& short_forms() {
  static const std::vector<ShortForm> all{
      {"--name", "NAME", "run.dir", "Use the run folder runs/NAME"},
      {"--checkpoint-dir", "DIR", "run.dir", "run.dir"},
      {"--device", "NAME", "run.device", "run.device: auto, cpu or cuda"},
      {"--lr", "RATE", "optimizer.lr", "optimizer.lr"},
      {"--steps", "N", "train.steps", "train.steps"},
      {"--epochs", "N", "train.epochs", "train.epochs"},
      {"--model-size", "SIZE", "model.size", "model.size: tiny, small, medium or large"},
      {"--batch-size", "N", "train.batch_size", "train.batch_size"},
      {kBatchPerGpu, "N", "train.batch_size",
       "train.batch_size: N times the processes that the run first had"},
      {kAccumulation, "N", "", "Accumulate N batches for each step"},
      {"--mixed-precision", "[TYPE]", "train.precision",
       "train.precision: bf16, fp16, fp8 or no; without a value, auto"},
      {"--checkpoint-frequency", "EVERY", "checkpoint.every",
       "checkpoint.every: steps, or a time such as 10m"},
      {"--resume-from-checkpoint", "[=PATH]", "train.from",
       "train.from. Without a path it is ignored, as runs resume anyway"},
  };
  return all;
}

fs::path ConfigFlags::resolved_path() const { return resolve_path(fs::current_path(), path); }

std::vector<Source> command_line_sources(const Overrides& overrides) {
  return {command_line(overrides)};
}

std::vector<Source> config_sources(const ConfigFlags& config, bool restart) {
  const Overrides& overrides = config.overrides;
  if (config.path.empty()) return command_line_sources(overrides);
  std::vector<Source> sources = config_file_sources(config.resolved_path());
  sources.push_back(command_line(overrides));
  if (overrides.short_forms.contains(kBatchPerGpu)) {
    sources.push_back(batch_for_all_processes(sources, restart));
  }
  if (overrides.short_forms.contains(kAccumulation)) {
    sources.push_back(accumulation(sources, overrides.short_forms.at(kAccumulation)));
  }
  return sources;
}

Overrides without_keys(Overrides overrides, const std::vector<std::string>& left_out) {
  const auto is_left_out = [&](const std::string& key) {
    return std::ranges::any_of(left_out,
                               [&](const std::string& prefix) { return key.starts_with(prefix); });
  };
  std::erase_if(overrides.sets, is_left_out);
  for (const ShortForm& form : short_forms()) {
    if (is_left_out(form.key)) overrides.short_forms.erase(form.flag);
  }
  return overrides;
}

std::vector<std::string> override_words(const Overrides& overrides) {
  std::vector<std::string> words;
  words.reserve(overrides.sets.size() + overrides.short_forms.size());
  for (const std::string& set : overrides.sets) words.push_back("--set=" + set);
  for (const auto& [flag, value] : overrides.short_forms)
    words.push_back(fmt::format("{}={}", flag, value));
  return words;
}

void warn_of_unused_overrides(const Config& config, const std::vector<std::string>& used) {
  for (const AnySetting* setting : config.all()) {
    const auto covers = [&](const std::string& prefix) { return setting->key.starts_with(prefix); };
    if (setting->from_command_line() && std::ranges::none_of(used, covers)) {
      spdlog::warn("{}: {} has no effect on this command", setting->origin, setting->key);
    }
  }
}

}  // namespace trainyard::app
