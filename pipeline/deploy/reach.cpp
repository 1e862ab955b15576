#include "pipeline/deploy/reach.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "data/corpus/file_search.h"
#include "pipeline/nightly/entry.h"
#include "pipeline/sweep/matrix.h"

namespace trainyard::deploy {
namespace {

namespace fs = std::filesystem;

// Under the working directory. Empty outside a repository.
std::optional<std::set<fs::path>> files_in_git() {
  // NOLINTNEXTLINE(bugprone-command-processor): the line is fixed
  FILE* listing = popen("git ls-files -z --recurse-submodules 2>/dev/null", "r");
  if (listing == nullptr) return std::nullopt;
  const fs::path root = fs::current_path();
  std::set<fs::path> files;
  std::string name;
  for (int c = 0; (c = std::fgetc(listing)) != EOF;) {
    if (c != 0) name += static_cast<char>(c);
    if (c == 0) files.insert(root / std::exchange(name, ""));
  }
  return pclose(listing) == 0 ? std::optional(files) : std::nullopt;
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return *path.lexically_relative(folder).begin() != "..";
}

class Reach {
 public:
  explicit Reach(const Project& project)
      : project_(project),
        in_git_(project.place == Place::kGitLab ? files_in_git() : std::nullopt) {}

  void check(const std::vector<Source>& sources) {
    const Config config(sources);
    for (const fs::path& file : config.files()) check("the config", file, /*is_absolute=*/false);
    SettingList no_inputs{config.find("run.dir"), config.find("data.cache_dir"),
                          config.find("sweep.dir"), config.find("nightly.dir")};
    for (const TaskSettings& task : config.tasks) {
      no_inputs.push_back(config.find(task.scorer_dir.key));
      for (const fs::path& file : task.scorer_files())
        check(task.scorer.origin + ": " + task.scorer.key, file, /*is_absolute=*/false);
    }
    for (const AnySetting* setting : config.all()) {
      if (!setting->holds_paths() || setting == &config.data.exclude ||
          std::ranges::count(no_inputs, setting) > 0)
        continue;
      for (const std::string path : setting->value) {         // a lone string too
        const bool is_remote = fs::path(path).is_relative();  // a hub name or a URL
        if (!is_remote && !is_made_by_jobs(*setting, path))
          check(fmt::format("{}: {}", setting->origin, setting->key), path,
                is_written_absolute(*setting, sources));
      }
    }
  }

  std::vector<std::string> warnings;
  std::set<fs::path> found;

 private:
  [[nodiscard]] bool is_made_by_jobs(const AnySetting& setting, const fs::path& path) const {
    const Config& config = project_.config;
    if (setting.key == config.nightly.baseline.key)
      return !fs::exists(path) && lies_in(path, fs::current_path());
    if (setting.effect != Effect::kNightly || is_written_absolute(setting, project_.sources))
      return false;
    const auto is_in = [&](const fs::path& folder, const std::string& in_jobs) {
      return shown(folder) == in_jobs &&
             (path == folder || path == folder / "model" || path == folder / "best");
    };
    return (project_.has_single_run() && is_in(config.run_dir(), project_.run_dir)) ||
           (project_.has_sweep() && is_in(config.sweep_dir(), project_.sweep_dir));
  }

  [[nodiscard]] std::string problem_with(const fs::path& path, bool is_absolute) const {
    if (project_.is_contained()) {
      const char* mount =
          project_.place == Place::kGitLab ? "the runner mounts it there" : "the image has it";
      if (!lies_in(path, fs::current_path()) ||
          !lies_in(fs::weakly_canonical(path), fs::current_path()))
        return fmt::format(
            "lies outside the project, which is the working directory; move it in, unless {}",
            mount);
      if (is_absolute)
        return "is written as an absolute path, but the project will lie elsewhere; write it "
               "relative";
    }
    if (project_.place == Place::kSlurm && (lies_in(path, "/tmp") || lies_in(path, "/dev/shm")))
      return "is in a folder that each node has for itself; move it to a shared file system";
    const Paths files = data::find_files(path, {});
    if (files.empty() && !fs::exists(path))
      return "does not exist here; see that it does where the job runs";
    if (in_git_ &&
        !std::ranges::all_of(files, [&](const fs::path& file) { return in_git_->contains(file); }))
      return "is not all in git, so the checkout will lack it; add it, with Git LFS if it is "
             "large, or name a model on the hub";
    return "";
  }

  void check(const std::string& who, const fs::path& path, bool is_absolute) {
    if (!seen_.insert(path).second) return;
    for (const fs::path& file : data::find_files(path, {})) found.insert(file);
    if (const std::string problem = problem_with(path, is_absolute); !problem.empty())
      warnings.push_back(
          fmt::format("{}: the job cannot reach {}: it {}", who, shown(path), problem));
  }

  const Project& project_;
  std::optional<std::set<fs::path>> in_git_;
  std::set<fs::path> seen_;
};

}  // namespace

bool is_written_absolute(const AnySetting& setting, const std::vector<Source>& sources) {
  Json written;
  for (const Source& source : sources) {
    for (const Assignment& assignment : source.assignments) {
      if (assignment.key == setting.key) written = assignment.value;
    }
  }
  return std::ranges::any_of(written, [](const Json& path) {
    return path.is_string() && path.get<std::string>().find_first_of("/~") == 0;
  });
}

std::vector<std::string> unreachable_inputs(const Project& project, std::set<fs::path>& found) {
  Reach reach(project);
  reach.check(project.sources);
  if (project.has_sweep()) {
    std::vector<Source> sources = project.sources;
    Source& last = sources.emplace_back();
    for (const Source& trial : sweep::expand_matrix(project.config)) {
      last = trial;
      reach.check(sources);  // which also refuses a trial whose settings clash
    }
  }
  for (const auto& [name, source] : nightly::listed_models(project.config)) {
    if (nightly::is_config(source) && fs::exists(source)) reach.check(read_config_file(source));
  }
  found.merge(reach.found);
  return reach.warnings;
}

}  // namespace trainyard::deploy
