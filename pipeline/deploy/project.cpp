#include "pipeline/deploy/project.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/remote/url.h"
#include "data/text/regex.h"
#include "pipeline/config/toml_text.h"
#include "pipeline/deploy/reach.h"
#include "pipeline/nightly/entry.h"
#include "pipeline/sweep/matrix.h"

namespace trainyard::deploy {
namespace {

namespace fs = std::filesystem;

std::string set_flag(const AnySetting& setting, const std::string& text) {
  const bool is_bare = data::Regex("[A-Za-z0-9_./-]+").matches(text);
  return fmt::format("--set={}={}", setting.key, is_bare ? text : toml_value(text));
}

}  // namespace

const std::vector<std::string>& keys_that_deploy_sets() {
  static const std::vector<std::string> keys{"deploy",           "run.dir",     "data.cache_dir",
                                             "sweep.dir",        "nightly.dir", "nightly.schedule",
                                             "nightly.time_zone"};
  return keys;
}

Project::Project(Place place, std::vector<Source> all_sources, const fs::path& file, Words flags,
                 fs::path out)
    : place(place),
      sources(std::move(all_sources)),
      config(sources),
      config_file(shown(file)),
      out(std::move(out)),
      flags_(std::move(flags)) {
  check();
  if (config_file.starts_with('-')) config_file.insert(0, "./");
  run_dir = settle(config.run.dir, config.run_dir(), "runs/" + name());
  cache_dir = settle(config.data.cache_dir, config.cache_dir(), "runs/.data");
  sweep_dir = settle(config.sweep.dir, config.sweep_dir(), "runs/" + name() + "-sweep");
  nightly_dir = settle(config.nightly.dir, config.nightly_dir(), "runs/" + name() + "-nightly");
  if (!saves_checkpoints() && place != Place::kSystemd)
    warnings.emplace_back("checkpoint.keep is 0, so a job that is cut short starts over");
  if (config.nightly.webhook.has_value() && place == Place::kGitLab) {
    warnings.emplace_back(
        "nightly.webhook would be in the repository; set the masked variable TRAINYARD_WEBHOOK in "
        "its place");
  } else if (config.nightly.webhook.from_command_line()) {
    warnings.emplace_back(
        "nightly.webhook would be in these files; set TRAINYARD_WEBHOOK in its place");
  }
  for (const Text& variable : config.deploy.env.entries) {
    if (data::Regex("(.*_)?(SECRET|TOKEN|PASSWORD)(_ACCESS_KEY)?")
            .matches(config.deploy.env.name_of(variable)))
      warnings.push_back(
          variable.key +
          " would be in these files; set it as a masked variable or a Secret in its place");
  }
  const std::vector<std::string> unreachable = unreachable_inputs(*this, inputs);
  reaches_inputs = unreachable.empty();
  warnings.insert(warnings.end(), unreachable.begin(), unreachable.end());
}

void Project::check() const {
  if (config.train.pause_at.has_value())
    config.train.pause_at.refuse("would make the job pause and restart for ever; remove it");
  if (!has_single_run() && !has_sweep() && !has_nightly()) {
    throw std::invalid_argument(
        config_file + ": has nothing to run; give it data.train, a [sweep] or a [nightly]");
  }
  const OpenTable<std::string>& env = config.deploy.env;
  for (const Text& variable : env.entries) {
    if (!data::Regex("[A-Za-z_][A-Za-z0-9_]*").matches(env.name_of(variable)))
      variable.refuse("a variable's name is made of letters, digits and _");
    if ((*variable).find('\0') != std::string::npos) variable.refuse("cannot hold a NUL");
  }
  if (program().empty() || program().find('\0') != std::string::npos)
    config.deploy.program.refuse("must be the name or path of a program");
  if (gpus() == 0 && *config.run.device == "cuda")
    config.deploy.gpus.refuse("is 0, but run.device is cuda");
}

// A container keeps only what is inside the project, and GitLab reads patterns into a path.
std::string Project::settle(const Path& setting, const fs::path& folder,
                            const std::string& fallback) {
  std::string relative = shown(folder);
  const bool is_unfit =
      is_contained() && !data::Regex(R"((?![/!-]|\.\z)[^$*?\[\]{}\\\x00-\x1F]+)").matches(relative);
  if (is_unfit || setting.from_command_line() ||
      (is_contained() && is_written_absolute(setting, sources)))
    names_folders_ = true;
  if (!is_unfit) return relative;
  if (setting.given()) {
    warnings.push_back(fmt::format("{}: {} is no plain path inside the project, so the jobs use {}",
                                   setting.origin, setting.key, fallback));
  }
  return fallback;
}

bool Project::has_remote_data() const {
  return std::ranges::any_of(config.all(), [](const AnySetting* setting) {
    return setting->names == Names::kPathsOrUrls &&
           std::ranges::any_of(setting->value,
                               [](const std::string& path) { return remote::is_url(path); });
  });
}

bool Project::has_nightly() const {
  return place == Place::kSystemd ||
         std::ranges::any_of(config.all(), [](const AnySetting* setting) {
           return setting->effect == Effect::kNightly && setting->given();
         });
}

bool Project::nightly_reads(const fs::path& folder) const {
  return has_nightly() &&
         std::ranges::any_of(nightly::listed_models(config), [&](const auto& model) {
           return model.second == folder || model.second == folder / "model" ||
                  model.second == folder / "best";
         });
}

bool Project::nightly_trains() const {
  return std::ranges::any_of(nightly::listed_models(config),
                             [](const auto& model) { return nightly::is_config(model.second); });
}

bool Project::has_single_run() const {
  return config.data.train.has_value() && (!has_sweep() || nightly_reads(config.run_dir()));
}

std::string Project::name() const {
  constexpr std::size_t kLongest = 40;
  if (config.deploy.name.has_value()) return *config.deploy.name;
  std::string name;
  for (const unsigned char c : config.run_dir().filename().string()) {
    if (std::isalpha(c) != 0 || (std::isdigit(c) != 0 && !name.empty())) {
      name += static_cast<char>(std::tolower(c));
    } else if (!name.empty() && name.back() != '-') {
      name += '-';
    }
  }
  name = name.substr(0, kLongest);
  if (name.ends_with('-')) name.pop_back();
  return name.empty() ? "trainyard" : name;
}

std::int64_t Project::gpus() const {
  return config.deploy.gpus.value_or(*config.run.device == "cpu" ? 0 : 1);
}

std::int64_t Project::processes_per_host() const {
  const std::int64_t hosts = *config.deploy.hosts;
  const std::int64_t all =
      (*config.run.processes).value_or(hosts * std::max<std::int64_t>(1, gpus()));
  if (all % hosts != 0)
    config.run.processes.refuse(
        fmt::format("cannot be divided between the {} of deploy.hosts; set it to \"auto\"", hosts));
  return all / hosts;
}

std::int64_t Project::cpus_per_process() const {
  return config.deploy.cpus.value_or((*config.run.threads).value_or(4));
}

std::int64_t Project::sweep_jobs() const {
  constexpr std::int64_t kMostByDefault = 200;
  const std::int64_t trials = std::ssize(sweep::expand_matrix(config));
  if (config.sweep.is_adaptive()) {
    if ((*config.deploy.sweep_jobs).value_or(1) == 1) return 1;
    config.deploy.sweep_jobs.refuse(
        "a job's trials are fixed in advance, but tpe proposes each from the results of all "
        "earlier "
        "ones; use one job with more deploy.gpus, or sweep.search = \"random\"");
  }
  return std::min(
      trials, (*config.deploy.sweep_jobs).value_or(*config.sweep.early_stop ? 1 : kMostByDefault));
}

std::map<std::string, std::string> Project::environment() const {
  std::map<std::string, std::string> variables;
  // A node's GPUs show on its bus even to a job that has none, and would count as unusable.
  if (gpus() == 0 && place != Place::kSystemd) variables["CUDA_VISIBLE_DEVICES"] = "";
  for (const Text& variable : config.deploy.env.entries)
    variables[config.deploy.env.name_of(variable)] = *variable;
  return variables;
}

std::int64_t Project::margin_seconds() const {
  constexpr double kMost = 20 * 60;
  return std::llround(std::ceil(std::min((*config.deploy.time_limit).count() / 6, kMost)));
}

std::string Project::program() const {
  return config.deploy.program.value_or(
      is_contained() ? "trainyard" : fs::read_symlink("/proc/self/exe").string());
}

Words Project::command(const std::string& verb) const {
  Words words{program(), verb, config_file};
  words.insert(words.end(), flags_.begin(), flags_.end());
  if (has_mirror() && config.run.dir.from_command_line())
    words.push_back(set_flag(config.run.mirror, config.run_mirror()));  // as --name has changed it
  if (!names_folders_) return words;
  words.push_back(verb == "sweep" ? set_flag(config.sweep.dir, sweep_dir)
                                  : set_flag(config.run.dir, run_dir));
  words.push_back(set_flag(config.data.cache_dir, cache_dir));
  if (verb != "nightly") return words;
  words.push_back(set_flag(config.nightly.dir, nightly_dir));
  if (has_sweep()) words.push_back(set_flag(config.sweep.dir, sweep_dir));
  return words;
}

}  // namespace trainyard::deploy
