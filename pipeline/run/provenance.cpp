#include "pipeline/run/provenance.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <sstream>

#include "data/storage/files.h"
#include "data/text/regex.h"
#include "pipeline/run/sweep_folder.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

// A webhook's URL and a job's variables may be secret, and neither table affects a run.
std::string without_secret(const std::string& word) {
  const bool may_hold_one =
      data::Regex(R"((?s)(--set=)?[\s"']*(nightly|deploy)\b.*=.*)").matches(word);
  const std::size_t key = word.starts_with("--") ? word.find('=') + 1 : 0;
  return may_hold_one ? word.substr(0, word.find('=', key)) + "=<hidden>" : word;
}

Json command_line() {
  Json words = Json::array();
  std::istringstream all(data::read_file("/proc/self/cmdline"));
  for (std::string word; std::getline(all, word, '\0');) words.push_back(without_secret(word));
  return words;
}

// Empty without git, and outside a repository.
std::string git_status(const fs::path& folder) {
  const std::string command = fmt::format(
      "git --no-optional-locks -C '{}' status --porcelain=v2 --branch --no-ahead-behind "
      "--untracked-files=no 2>/dev/null",
      data::replace_all(folder.string(), "'", R"('\'')"));
  std::FILE* output = popen(command.c_str(), "re");
  if (output == nullptr) return "";
  std::string text(4096, '\0');  // the first changed file is enough
  text.resize(std::fread(text.data(), 1, text.size(), output));
  pclose(output);
  return text;
}

// A trial's config is a copy in the sweep's folder, which may lie outside the project.
fs::path folder_of(const Config& config) {
  const fs::path folder = config.files().empty() ? "" : config.files().back().parent_path();
  return folder.empty() || SweepFolder(folder.parent_path()).holds_sweep() ? fs::current_path()
                                                                           : folder;
}

}  // namespace

Json provenance_of(const Config& config) {
  Json fields{{"time", fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))},
              {"host", host_name()},
              {"command", command_line()}};
  const std::string status = git_status(folder_of(config));
  data::Regex(R"(# branch\.oid ([0-9a-f]+))")
      .for_each_match(status, [&](std::string_view, std::string_view commit) {
        fields["commit"] = commit;
        fields["has_changes"] = !data::Regex(R"((#.*\n)*)").matches(status);
      });
  return fields;
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

}  // namespace trainyard
