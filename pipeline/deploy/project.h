#pragma once

#include <map>
#include <set>

#include "pipeline/config/config.h"
#include "pipeline/deploy/quoting.h"

namespace trainyard::deploy {

enum class Place : std::uint8_t { kGitLab, kKubernetes, kSlurm, kSystemd };

// The keys that Project passes on by itself, so `flags` must not set them.
const std::vector<std::string>& keys_that_deploy_sets();

// The working directory and a config in it, as jobs in some place will see them.
class Project {
 public:
  // `flags` are the command line's overrides, which the jobs get too.
  Project(Place place, std::vector<Source> sources, const std::filesystem::path& config_file,
          Words flags, std::filesystem::path out);

  // Whether jobs get a copy of the project at another path, and nothing else of this machine.
  [[nodiscard]] bool is_contained() const {
    return place == Place::kGitLab || place == Place::kKubernetes;
  }
  [[nodiscard]] bool has_sweep() const { return config.sweep.has_trials(); }
  [[nodiscard]] bool has_nightly() const;
  // Whether the nightly scores what the jobs make in that folder.
  [[nodiscard]] bool nightly_reads(const std::filesystem::path& folder) const;
  [[nodiscard]] bool nightly_trains() const;
  [[nodiscard]] bool has_single_run() const;
  [[nodiscard]] bool saves_checkpoints() const { return *config.checkpoint.keep > 0; }
  [[nodiscard]] bool has_mirror() const { return !config.run_mirror().empty(); }
  [[nodiscard]] bool has_remote_data() const;

  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::int64_t gpus() const;
  // For the single run.
  [[nodiscard]] std::int64_t processes_per_host() const;
  [[nodiscard]] std::int64_t cpus_per_process() const;
  [[nodiscard]] std::int64_t sweep_jobs() const;
  [[nodiscard]] std::map<std::string, std::string> environment() const;
  // How long before deploy.time_limit a job starts to save.
  [[nodiscard]] std::int64_t margin_seconds() const;

  [[nodiscard]] std::string program() const;
  // The program with this command, the config and its flags.
  [[nodiscard]] Words command(const std::string& verb) const;

  Place place;
  std::vector<Source> sources;
  Config config;
  std::string config_file;
  std::filesystem::path out;  // of the files
  // Relative to the project, if they are inside it.
  std::string run_dir;
  std::string cache_dir;
  std::string sweep_dir;
  std::string nightly_dir;
  std::vector<std::string> warnings;
  bool reaches_inputs = true;
  std::set<std::filesystem::path> inputs;  // the local files that the jobs read

 private:
  void check() const;
  std::string settle(const Path& setting, const std::filesystem::path& folder,
                     const std::string& fallback);

  Words flags_;
  bool names_folders_ = false;  // whether the jobs must be told them
};

// The files to write, by name.
using Files = std::map<std::string, std::string>;
// The comment that starts each, and tells it from a file of the user's.
constexpr const char* kMark =
    "# Written by `trainyard deploy`. Change [deploy] in the config, and run that again.\n";

// Each adds to the project's warnings what it cannot do.
Files gitlab_files(Project& project);
Files kubernetes_files(Project& project);
Files slurm_files(Project& project);
Files systemd_files(Project& project);

}  // namespace trainyard::deploy
