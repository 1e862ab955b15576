#include "data/remote/downloads.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <mutex>

#include "data/cache.h"
#include "data/storage/content_hash.h"
#include "data/storage/memo.h"
#include "data/storage/stored_json.h"

namespace trainyard::remote {
namespace {

namespace fs = std::filesystem;

constexpr data::StoredFormat kSourceFormat{"trainyard-source", 1};
constexpr std::size_t kDigits = 16;

std::string short_hash(const std::string& hash) { return hash.substr(0, kDigits); }

// Its end tells the readers the format, and the user which file a message is about.
std::string plain_name(const std::string& url) {
  constexpr std::size_t kLongest = 100;
  const std::string path =
      url.substr(0, url.starts_with("http") ? url.find_first_of("?#") : url.size());
  std::string name = path.substr(path.rfind('/') + 1);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  return name.substr(name.size() - std::min(name.size(), kLongest));
}

fs::path created_in(const fs::path& cache) {
  data::Cache(cache).create();
  fs::create_directory(cache / kDownloadsFolder);
  return cache / kDownloadsFolder;
}

void hold_until_exit(const fs::path& file) {
  static std::map<fs::path, data::FileLock> held;
  data::File::for_appending(file);
  held.try_emplace(file, file, data::FileLock::Kind::kShared).first->second.lock();
}

}  // namespace

Downloads::Downloads(const fs::path& cache, const std::string& url)
    : cache_(cache),
      folder_(created_in(cache)),
      name_(short_hash(data::hash_text(url))),
      lock_(folder_ / ("." + name_ + ".lock")) {
  if (!lock_.try_lock()) {
    spdlog::info("waiting for another process that is fetching {}", url);
    lock_.lock();
  }
  hold_until_exit(folder_ / kReadersFile);
  for (const fs::path& file : fs::directory_iterator(folder_))
    files_[short_hash(file.filename())] = file;
}

std::string Downloads::id_of(const Version& version) {
  return short_hash(
      data::hash_text(fmt::format("{}\n{}\n{}", version.url, version.tag, version.bytes)));
}

std::optional<Versions> Downloads::last_fetched() const {
  const nlohmann::json stored =
      data::read_stored_json_if_intact(folder_ / ("source-" + name_ + ".json"), kSourceFormat);
  return stored.is_null() ? std::nullopt : std::optional(stored.at("files").get<Versions>());
}

void Downloads::remember(const Versions& versions) const {
  if (nlohmann::json(last_fetched().value_or(Versions())) != nlohmann::json(versions))
    data::write_stored_json(folder_ / ("source-" + name_ + ".json"), kSourceFormat,
                            {{"files", versions}});
}

bool Downloads::has_all(const Versions& versions) const {
  return files_of(versions).size() == versions.size();
}

std::vector<fs::path> Downloads::files_of(const Versions& versions) const {
  std::vector<fs::path> files;
  for (const Version& version : versions) {
    if (const auto found = files_.find(id_of(version)); found != files_.end())
      files.push_back(found->second);
  }
  return files;
}

void Downloads::drop_damaged(const Versions& versions) {
  const std::vector<fs::path> files = files_of(versions);
  data::Memo memo(cache_, files);
  const auto hashes = memo.recall("hashes", [&] { return data::hash_files(files); });
  memo.save();
  for (std::size_t index = 0; index < files.size(); ++index) {
    const std::string name = files[index].filename();
    if (name.find(short_hash(hashes.at(index))) == kDigits + 1) continue;
    spdlog::warn("{} is damaged; downloading it again", files[index].string());
    fs::remove(files[index]);
    files_.erase(short_hash(name));
  }
}

fs::path Downloads::download(const Version& version, const BytesDone& progress) const {
  const fs::path partial = folder_ / fmt::format(".{}-{}.unfinished", name_, id_of(version));
  download_version(version, partial, progress);
  fs::path file =
      folder_ / fmt::format("{}-{}-{}", id_of(version), short_hash(data::hash_file(partial)),
                            plain_name(version.url));
  fs::rename(partial, file);
  return file;
}

std::vector<fs::path> Downloads::fetch(const Versions& versions, const Progress& progress) {
  constexpr std::size_t kAtOnce = 8;
  drop_damaged(versions);
  Versions missing;
  std::int64_t total = 0;
  for (const Version& version : versions) {
    if (files_.contains(id_of(version))) continue;
    missing.push_back(version);
    total += std::max<std::int64_t>(version.bytes, 0);
  }
  if (!missing.empty()) progress(0, total);
  std::mutex guard;
  std::int64_t done = 0;
  side_by_side(missing.size(), kAtOnce, [&](std::size_t index) {
    std::int64_t own = 0;
    const fs::path file = download(missing[index], [&](std::int64_t now) {
      const std::scoped_lock lock(guard);
      progress(done += now - std::exchange(own, now), total);
    });
    const std::scoped_lock lock(guard);
    files_[id_of(missing[index])] = file;
  });
  return files_of(versions);
}

}  // namespace trainyard::remote
