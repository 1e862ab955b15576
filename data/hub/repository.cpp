#include "data/hub/repository.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "data/storage/file_lock.h"
#include "data/text/regex.h"
#include "data/text/white_space.h"

namespace trainyard::hub {
namespace {

namespace fs = std::filesystem;

// Each repository that we read has one of the two.
constexpr const char* kModelConfig = "config.json";
constexpr const char* kAdapterConfig = "adapter_config.json";

fs::path cache_of(const std::string& model) {
  return fs::absolute(remote::path_from_environment(home() / "hub", "HF_HUB_CACHE",
                                                    "HUGGINGFACE_HUB_CACHE")) /
         ("models--" + data::replace_all(model, "/", "--"));
}

}  // namespace

bool is_hub_name(const std::string& text) {
  return data::Regex(
             "(?<part>[A-Za-z0-9_][A-Za-z0-9_.-]{0,95})(/(?&part))?(@(?&part)(/(?&part))*)?")
      .matches(text);
}

std::string name_of_snapshot(const fs::path& folder) {
  constexpr std::string_view kPrefix = "models--";
  const std::string model = folder.parent_path().parent_path().filename();
  if (folder.parent_path().filename() != "snapshots" || !model.starts_with(kPrefix)) return "";
  return data::replace_all(model.substr(kPrefix.size()), "--", "/");
}

Repository::Repository(const std::string& name, Progress progress)
    : model_(name.substr(0, name.find('@'))),
      revision_(name == model_ ? "main" : name.substr(model_.size() + 1)),
      progress_(std::move(progress)),
      cache_(cache_of(model_)),
      offline_(hub::is_offline()) {
  find_commit();
}

void Repository::find_commit() {
  const fs::path reference = cache_ / "refs" / revision_;
  if (fs::is_regular_file(reference)) commit_ = data::trim(data::read_file(reference));
  if (is_commit(revision_)) commit_ = revision_;
  const bool is_cached = is_commit(commit_) && (fs::exists(folder() / kModelConfig) ||
                                                fs::exists(folder() / kAdapterConfig));
  if (offline_ && !is_cached)
    throw std::invalid_argument("it is not in the cache, and HF_HUB_OFFLINE forbids a download");
  if (offline_) return;
  try {
    const int attempts = is_cached ? 1 : remote::kAttempts;
    std::optional<RemoteFile> config = client_.describe(path_of(kModelConfig, revision_), attempts);
    if (!config) config = client_.describe(path_of(kAdapterConfig, revision_), attempts);
    if (!config) {
      throw std::invalid_argument(client_.endpoint() +
                                  " has no such model or revision, or it has no config.json");
    }
    was_fetched_ = is_cached && !is_commit(revision_) && commit_ == config->commit;
    commit_ = config->commit;
  } catch (const NetworkFailure& failure) {
    if (!is_cached) throw;
    go_offline(failure);
  } catch (const Refusal& refusal) {
    if (!is_cached) throw;
    go_offline(refusal);
  }
}

void Repository::go_offline(const std::exception& cause) {
  spdlog::warn("cannot get {} from {} ({}); using the cached one", model_, client_.endpoint(),
               cause.what());
  offline_ = true;
}

std::string Repository::path_of(const std::string& file, const std::string& revision) const {
  return fmt::format("{}/resolve/{}/{}", model_, remote::url_escaped(revision),
                     remote::url_escaped(file));
}

bool Repository::fetch(const std::string& file) {
  if (fs::exists(folder() / file)) return true;
  // huggingface_hub's note. We write none, since a mirror's 404 need not be the hub's.
  if (offline_ || fs::exists(cache_ / ".no_exist" / commit_ / file)) return false;
  std::optional<RemoteFile> found;
  try {
    found = client_.describe(path_of(file, commit_), remote::kAttempts);
  } catch (const std::exception& failure) {
    if (!was_fetched_) throw;
    go_offline(failure);
  }
  if (found) store(*found, file);
  return found.has_value();
}

void Repository::store(const RemoteFile& source, const std::string& file) const {
  const fs::path blob = cache_ / "blobs" / source.digest;
  const fs::path locks = cache_.parent_path() / ".locks" / cache_.filename();
  for (const fs::path& needed : {blob.parent_path(), locks, folder()})
    fs::create_directories(needed);
  // Our lock and huggingface_hub's do not see each other, so each has a partial file of its own.
  data::FileLock lock(locks / (source.digest + ".trainyard.lock"));
  if (!lock.try_lock()) {
    spdlog::info("waiting for another process that is downloading {}", file);
    lock.lock();
  }
  if (!fs::exists(blob)) {
    const fs::path partial = blob.string() + ".trainyard.incomplete";
    client_.download(source, partial,
                     [&](std::int64_t done) { progress_(file, done, source.bytes); });
    fs::rename(partial, blob);
  }
  if (fs::exists(folder() / file)) return;
  fs::remove(folder() / file);  // a link whose blob is gone
  std::error_code no_links;
  fs::create_symlink(blob.lexically_relative(folder()), folder() / file, no_links);
  if (no_links) fs::rename(blob, folder() / file);
}

void Repository::remember() const {
  const fs::path reference = cache_ / "refs" / revision_;
  if (is_commit(revision_) || (fs::exists(reference) && data::read_file(reference) == commit_))
    return;
  fs::create_directories(reference.parent_path());
  data::write_atomically(reference, commit_);
}

}  // namespace trainyard::hub
