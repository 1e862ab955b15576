#include <spdlog/spdlog.h>
#include <unistd.h>

#include "app/commands.h"
#include "app/overrides.h"
#include "app/shared_flags.h"
#include "data/corpus/file_search.h"
#include "data/storage/files.h"
#include "pipeline/deploy/project.h"

namespace trainyard::app {
namespace {

namespace fs = std::filesystem;

struct DeployFlags {
  std::string platform;
  std::optional<std::string> out;
  ConfigFlags config;

  void declare(CLI::App& parser) {
    parser.add_option("PLACE", platform, "Where it is to run")
        ->required()
        ->check(CLI::IsMember(std::vector<std::string>(kPlatforms.begin(), kPlatforms.end())));
    parser.add_option("--out", out, "For the files; by default deploy/PLACE")->type_name("DIR");
    declare_config(parser, config);
  }
};

constexpr std::size_t kMarkWithin = 200;  // bytes; a script has one line before it

struct Platform {
  deploy::Place place;
  deploy::Files (*files)(deploy::Project&);
};

const Platform& platform_named(const std::string& name) {
  using enum deploy::Place;
  static const std::map<std::string, Platform> all{
      {"gitlab", {kGitLab, deploy::gitlab_files}},
      {"kubernetes", {kKubernetes, deploy::kubernetes_files}},
      {"slurm", {kSlurm, deploy::slurm_files}},
      {"systemd", {kSystemd, deploy::systemd_files}}};
  return all.at(name);
}

void refuse_to_overwrite(const fs::path& out, const deploy::Files& files) {
  if (fs::exists(out) && !fs::is_directory(out))
    throw std::invalid_argument(shown(out) + ": is a file; --out takes a folder");
  for (const auto& [name, text] : files) {
    if (fs::exists(out / name) &&
        data::read_file(out / name).find(deploy::kMark) == std::string::npos) {
      throw std::invalid_argument(shown(out / name) +
                                  ": exists, and deploy has not written it; choose another --out");
    }
  }
}

void warn_of_earlier_files(const deploy::Files& files, deploy::Project& project) {
  if (!fs::exists(project.out)) return;
  const auto has = [](const std::string& text, std::string_view part) {
    return text.find(part) != std::string::npos;
  };
  for (const fs::directory_entry& entry : fs::directory_iterator(project.out)) {
    if (!entry.is_regular_file() || access(entry.path().c_str(), R_OK) != 0) continue;
    const std::string start = data::File::for_reading(entry.path()).read_block();
    if (!has(start.substr(0, kMarkWithin), deploy::kMark)) continue;
    const auto now = files.find(entry.path().filename());
    if (now == files.end()) {
      project.warnings.push_back(shown(entry.path()) +
                                 " is left from an earlier deploy; delete it if it is out of date");
    } else if (has(now->second, project.config_file) && !has(start, project.config_file)) {
      project.warnings.push_back(shown(entry.path()) +
                                 " was for another config; give each config its own --out");
    }
  }
}

Outcome execute_deploy(const DeployFlags& flags, const CommonFlags& common) {
  const fs::path out =
      resolve_path(fs::current_path(), flags.out.value_or("deploy/" + flags.platform));
  const Platform& platform = platform_named(flags.platform);
  deploy::Project project(
      platform.place, config_sources(flags.config), flags.config.resolved_path(),
      override_words(without_keys(flags.config.overrides, deploy::keys_that_deploy_sets())), out);
  const deploy::Files files = platform.files(project);
  refuse_to_overwrite(out, files);
  warn_of_earlier_files(files, project);
  for (const std::string& warning : project.warnings) spdlog::warn("{}", warning);

  Outcome outcome{{{"dir", out}, {"files", Json::array()}, {"warnings", project.warnings}}};
  if (!common.dry_run) data::create_output_folder(out);
  for (const auto& [name, text] : files) {
    if (!common.dry_run) data::write_atomically(out / name, text);
    outcome.document["files"].push_back(out / name);
    outcome.text +=
        fmt::format("{} {}\n", common.dry_run ? "Would write" : "Wrote", shown(out / name));
  }
  outcome.text += fmt::format("Trainyard's docs/{}.md says how to start it\n", flags.platform);
  return outcome;
}

}  // namespace

Command deploy_command() {
  return make_command("deploy", "Write the job files for GitLab, Kubernetes, Slurm or systemd",
                      "kubernetes experiment.toml --set deploy.gpus=8 --out cluster",
                      execute_deploy);
}

}  // namespace trainyard::app
