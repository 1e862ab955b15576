#include "pipeline/run/provenance.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <sstream>
#include <thread>

#include "data/storage/files.h"
#include "data/text/regex.h"
#include "pipeline/run/child_process.h"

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

// Empty without git, outside a repository, and where git takes too long.
std::string git_status(const fs::path& folder) {
  using namespace std::chrono_literals;
  ChildProcess git({"git", "--no-optional-locks", "-C", folder, "status", "--porcelain=v2",
                    "--branch", "--no-ahead-behind", "--untracked-files=no"},
                   {}, data::File::for_appending("/dev/null").descriptor(),
                   ChildProcess::OtherProgram{});
  return git.ends_within(5s) && git.exit_code() == 0 ? git.output() : "";
}

}  // namespace

fs::path config_folder(const Config& config) {
  if (const char* original = std::getenv(kConfigFolderVariable)) return original;
  return config.files().empty() ? fs::current_path() : config.files().back().parent_path();
}

Json provenance_of(const Config& config) {
  Json fields{{"time", fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))},
              {"host", host_name()},
              {"command", command_line()}};
  const std::string status = git_status(config_folder(config));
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
