#include <spdlog/spdlog.h>
#include <unistd.h>

#include "app/overrides.h"
#include "data/storage/files.h"
#include "pipeline/deploy/project.h"

namespace trainyard::app {
namespace {

namespace fs = std::filesystem;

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
  warn_of_earlier_files(files, project);
  for (const std::string& warning : project.warnings) spdlog::warn("{}", warning);

  Outcome outcome{{{"dir", out}, {"files", Json::array()}, {"warnings", project.warnings}}};
  if (!arguments.dry_run) fs::create_directories(out);
  for (const auto& [name, text] : files) {
    if (!arguments.dry_run) data::write_atomically(out / name, text);
    outcome.document["files"].push_back(out / name);
    outcome.text +=
        fmt::format("{} {}\n", arguments.dry_run ? "Would write" : "Wrote", shown(out / name));
  }
  outcome.text += fmt::format("Trainyard's docs/{}.md says how to start it\n", arguments.platform);
  return outcome;
}

}  // namespace trainyard::app
