#include <spdlog/spdlog.h>

#include "app/overrides.h"
#include "data/storage/files.h"
#include "pipeline/deploy/project.h"

namespace trainyard::app {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

Outcome deploy_command(const Arguments& arguments) {
  const fs::path here = fs::current_path();
  const fs::path out = resolve_path(here, arguments.out.value_or("deploy/" + arguments.platform));
  const Platform& platform = platform_named(arguments.platform);
  deploy::Project project(
      platform.place, config_sources(arguments), resolve_path(here, arguments.target),
      override_words(without_overrides(arguments, deploy::keys_that_deploy_sets())), out);
  const deploy::Files files = platform.files(project);
  refuse_to_overwrite(out, files);
  for (const std::string& warning : project.warnings) spdlog::warn("{}", warning);

  Outcome outcome{{{"dir", out}, {"files", Json::array()}, {"warnings", project.warnings}}};
  if (!arguments.dry_run) fs::create_directories(out);
  for (const auto& [name, text] : files) {
    if (!arguments.dry_run) data::write_atomically(out / name, text);
    outcome.document["files"].push_back(out / name);
    outcome.text +=
        fmt::format("{} {}\n", arguments.dry_run ? "Would write" : "Wrote", shown(out / name));
  }
  outcome.text += fmt::format("docs/{}.md says how to start it\n", arguments.platform);
  return outcome;
}

}  // namespace trainyard::app
