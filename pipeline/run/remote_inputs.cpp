#include "pipeline/run/remote_inputs.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "data/remote/downloads.h"
#include "data/remote/url.h"
#include "data/text/plural.h"
#include "pipeline/run/console.h"

namespace trainyard {
namespace {

using remote::Version;
using remote::Versions;

Json& recorded_so_far() {
  static Json versions = Json::object();
  return versions;
}

// Empty if there is none.
std::string describe_change(const Versions& before, const Versions& now) {
  std::map<std::string, const Version*> earlier;
  for (const Version& version : before) earlier[version.url] = &version;
  std::vector<std::string> changes;
  for (const Version& version : now) {
    const auto old = earlier.extract(version.url);
    if (!old || !old.mapped()->is_same(version))
      changes.push_back(version.url + (old ? " was replaced" : " is new"));
  }
  for (const auto& [url, version] : earlier) changes.push_back(url + " is gone");
  if (changes.size() <= 1) return changes.empty() ? "" : changes[0];
  return fmt::format("{}, and {} differ too", changes[0],
                     data::counted(std::ssize(changes) - 1, "other file"));
}

class Fetcher {
 public:
  Fetcher(const AnySetting& setting, const RemoteInput& input)
      : setting_(setting), input_(input), downloads_(input.cache_dir, input.url) {}

  std::vector<FetchedFile> fetch() {
    const bool has_record = input_.recorded.is_array();
    const std::optional<Versions> known =
        has_record ? input_.recorded.get<Versions>() : downloads_.last_fetched();
    const bool is_cached = known && downloads_.has_all(*known);
    Versions now;
    try {
      now = remote::list_versions(input_.url, is_cached ? 1 : remote::kAttempts);
    } catch (const std::exception& failure) {
      if (!is_cached) throw;
      spdlog::warn("{}: cannot ask for {} ({}); using the copy in the cache", setting_.key,
                   input_.url, failure.what());
      return take(*known);
    }
    const std::string change = has_record ? describe_change(*known, without_excluded(now)) : "";
    if (change.empty()) return take(now);
    spdlog::warn("{}: {} has changed since this run started: {}", setting_.key, input_.url, change);
    try {
      std::vector<FetchedFile> files = take(*known);
      spdlog::warn(
          "this run keeps to the versions that it has read; --restart or --name trains on the new "
          "ones");
      return files;
    } catch (const remote::Refusal& gone) {
      spdlog::warn("the versions that this run started with cannot be downloaded any more: {}",
                   gone.what());
      return take(now);  // their bytes may be the same, which the run's identity tells
    }
  }

 private:
  [[nodiscard]] Versions without_excluded(Versions versions) const {
    std::erase_if(versions, [&](const Version& version) {
      return std::ranges::any_of(input_.excluded, [&](const std::string& pattern) {
        const std::size_t host = pattern.find("//") + 2;
        return version.url.starts_with(pattern.substr(0, host)) &&
               remote::matches_glob(pattern.substr(host), version.url.substr(host));
      });
    });
    return versions;
  }

  std::vector<FetchedFile> take(const Versions& all) {
    const Versions versions = without_excluded(all);
    std::optional<ProgressBar> bar;
    const Paths paths = downloads_.fetch(versions, [&](std::int64_t done, std::int64_t total) {
      if (!bar) {
        spdlog::info("{}: downloading {}B from {}", setting_.key,
                     short_count(static_cast<double>(total)), input_.url);
        bar.emplace("download", 0, static_cast<double>(total));
      }
      if (done <= total)
        bar->update(static_cast<double>(done), short_count(static_cast<double>(done)) + "B");
    });
    downloads_.remember(versions);
    recorded_so_far()[input_.url] = versions;
    std::vector<FetchedFile> files;
    files.reserve(paths.size());
    for (const std::filesystem::path& path : paths)
      files.push_back({versions[files.size()].url, path});
    return files;
  }

  const AnySetting& setting_;
  const RemoteInput& input_;
  remote::Downloads downloads_;
};

}  // namespace

const std::vector<FetchedFile>& fetch_input(const AnySetting& setting, const RemoteInput& input) {
  static std::map<Json, std::vector<FetchedFile>> fetched;
  std::vector<FetchedFile>& files =
      fetched[Json::array({input.url, input.cache_dir, input.excluded, input.recorded})];
  try {
    if (files.empty()) files = Fetcher(setting, input).fetch();
  } catch (const remote::Refusal& refusal) {
    setting.refuse(refusal.what());
  } catch (const remote::NetworkFailure& failure) {
    throw std::runtime_error(
        fmt::format("{}: {} cannot be downloaded: {}. Check the network; the same command goes on "
                    "from what has arrived",
                    setting.key, input.url, failure.what()));
  }
  if (files.empty()) setting.refuse("found no file at " + input.url + "; check the URL");
  return files;
}

Json versions_read() { return recorded_so_far(); }

}  // namespace trainyard
