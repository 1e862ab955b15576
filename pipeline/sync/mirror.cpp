#include "pipeline/sync/mirror.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "data/remote/digest.h"
#include "data/storage/content_hash.h"
#include "data/storage/stored_json.h"
#include "data/text/regex.h"
#include "pipeline/run/console.h"
#include "pipeline/run/provenance.h"
#include "pipeline/sync/background_sync.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

constexpr const char* kComplete = "/.complete";
constexpr const char* kWriter = ".writer";
constexpr data::StoredFormat kCompleteFormat{"trainyard-mirrored-folder", 1};
constexpr std::int64_t kSmallFile = 1 << 20;

// Anyone who can write to the bucket can make a key that would lead out of the folder.
bool is_plain(const fs::path& name) {
  return name.is_relative() && name.lexically_normal().string() == name.string() &&
         *name.begin() != "..";
}

std::string with_slash(const std::string& folder) { return folder.empty() ? "" : folder + "/"; }

// The small files hold the checksums of the large ones.
std::string describe_files(const OpenFolder& folder) {
  nlohmann::json files;
  for (const auto& [name, file] : folder.files)
    files[name] = file.size() <= kSmallFile ? data::hash_text(folder.text_of(name))
                                            : std::to_string(file.size());
  return data::to_json_text(data::labelled(kCompleteFormat, {{"files", files}}));
}

}  // namespace

OpenFolder::OpenFolder(const fs::path& folder) {
  try {
    const data::File entry = data::File::for_reading(folder);
    const fs::path same = fmt::format("/proc/self/fd/{}", entry.descriptor());
    for (const fs::directory_entry& file : fs::directory_iterator(same)) {
      if (!file.is_directory())
        files.emplace(file.path().filename(), data::File::for_reading(file));
    }
    // A folder leaves its place before its files are deleted.
    if (std::error_code gone; !fs::equivalent(same, folder, gone)) files.clear();
  } catch (const std::invalid_argument&) {
    if (fs::exists(folder)) throw;
    files.clear();
  }
}

std::string OpenFolder::text_of(const std::string& name) const {
  std::string text(files.at(name).size(), '\0');
  files.at(name).read_at(0, std::as_writable_bytes(std::span(text)));
  return text;
}

Mirror::Mirror(const std::string& url, fs::path folder, remote::Watch* watch)
    : url_(url),
      folder_(std::move(folder)),
      prefix_(with_slash(remote::S3Url(url).key)),
      bucket_(remote::S3Url(url).bucket, watch == nullptr ? 2 : remote::kAttempts, watch) {}

void Mirror::look() {
  const remote::Listing all = bucket_.list(prefix_);
  listing_.clear();
  for (const auto& [key, object] : all) {
    if (is_plain(key.substr(prefix_.size()))) listing_[key.substr(prefix_.size())] = object;
  }
  has_checked_claim_ = false;
}

bool Mirror::has_whole(const std::string& folder) const { return has(folder + kComplete); }

bool Mirror::is_empty() const { return listing_.size() == listing_.count(kWriter); }

std::set<std::string> Mirror::files_in(const std::string& folder) const {
  std::set<std::string> names;
  for (const auto& [name, object] : listing_) {
    const fs::path path = name;
    if (path.parent_path() == folder && !path.filename().string().starts_with('.'))
      names.insert(name);
  }
  return names;
}

std::set<std::string> Mirror::folders_in(const std::string& folder) const {
  std::set<std::string> names;
  for (const auto& [name, object] : listing_) {
    const std::size_t end = name.find('/', folder.size() + 1);
    if (name.starts_with(folder + "/") && end != std::string::npos)
      names.insert(name.substr(0, end));
  }
  return names;
}

std::string Mirror::read(const std::string& name) const {
  return bucket_.read(prefix_ + name).value_or("");
}

// An ETag is the MD5 of the bytes, unless they went in parts or are encrypted with a key of KMS.
bool Mirror::holds(const std::string& name, const std::string& text) const {
  const auto found = listing_.find(name);
  if (found == listing_.end() || found->second.bytes != std::ssize(text)) return false;
  return found->second.etag == digest_of_bytes(remote::Digest::kMd5, text) || read(name) == text;
}

bool Mirror::is_current(const std::string& name) const {
  std::error_code missing;
  const auto bytes = static_cast<std::int64_t>(fs::file_size(folder_ / name, missing));
  if (missing || !has(name) || listing_.at(name).bytes != bytes) return false;
  if (bytes <= kSmallFile) return holds(name, data::read_file(folder_ / name));
  return listing_.at(name).etag == digest_of_file(remote::Digest::kMd5, folder_ / name);
}

// The newer writer wins, since it cannot tell whether the older one has died with its machine.
void Mirror::before_change() {
  if (!has_one_writer_ || has_checked_claim_) return;
  const std::string found = claim_.empty() ? "" : read(kWriter);
  if (!found.empty() && found != claim_) {
    throw Conflict(
        fmt::format("{} has been taken over by {:.100}, and gets nothing more from here; give each "
                    "run its own mirror",
                    url_, without_controls(found.substr(0, found.find('\n')))));
  }
  if (found.empty()) {
    const std::string claim =
        fmt::format("process {} on {}\n{:08x}\n", getpid(), host_name(), std::random_device()());
    bucket_.write(prefix_ + kWriter, claim);
    claim_ = claim;
    try {
      bucket_.abort_uploads(prefix_);
    } catch (const remote::Refusal& refusal) {
      spdlog::debug("unfinished uploads stay, as {}", refusal.what());
    }
  }
  has_checked_claim_ = true;
}

void Mirror::push_file(const std::string& name) {
  if (!fs::exists(folder_ / name) || is_current(name)) return;
  before_change();
  bucket_.upload(prefix_ + name, data::File::for_reading(folder_ / name));
}

void Mirror::push_text(const std::string& name, const std::string& text) {
  if (holds(name, text)) return;
  before_change();
  bucket_.write(prefix_ + name, text);
  listing_[name] = {digest_of_bytes(remote::Digest::kMd5, text), std::ssize(text)};
}

void Mirror::push_files_in(const std::string& folder, const std::set<std::string>& but) {
  std::error_code missing;
  for (const fs::directory_entry& file : fs::directory_iterator(folder_ / folder, missing)) {
    const std::string name = file.path().filename();
    if (file.is_regular_file() && !name.starts_with('.') && !but.contains(name))
      push_file(with_slash(folder) + name);
  }
}

void Mirror::push_whole(const std::string& name, const OpenFolder& folder) {
  if (folder.files.empty()) return;
  const std::string complete = describe_files(folder);
  if (holds(name + kComplete, complete)) return;
  remove_file(name + kComplete);
  for (const auto& [file_name, file] : folder.files) {
    before_change();
    bucket_.upload(fmt::format("{}{}/{}", prefix_, name, file_name), file);
    listing_[fmt::format("{}/{}", name, file_name)] = {};
    if (file.size() > kSmallFile) has_checked_claim_ = false;
  }
  has_checked_claim_ = false;
  push_text(name + kComplete, complete);
  spdlog::debug("mirror: {}/{} is complete", url_, name);
}

void Mirror::remove_file(const std::string& name) {
  if (!has(name)) return;
  before_change();
  bucket_.remove(prefix_ + name);
  listing_.erase(name);
}

void Mirror::remove_folder(const std::string& folder) {
  remove_file(folder + kComplete);
  for (const auto& [name, object] : remote::Listing(listing_)) {
    if (name.starts_with(folder + "/")) remove_file(name);
  }
}

void Mirror::pull_file(const std::string& name) const {
  if (!has(name) || is_current(name)) return;
  fs::create_directories((folder_ / name).parent_path());
  data::fill_atomically(folder_ / name, [&](const fs::path& file) {
    // Its writer may have replaced a small one since the listing.
    if (listing_.at(name).bytes <= kSmallFile)
      return data::File::for_appending(file).append(read(name));
    bucket_.download(prefix_ + name, listing_.at(name), file, {});
  });
}

void Mirror::pull_whole(const std::string& name, const fs::path& destination,
                        const std::function<void(const fs::path&)>& verify) const {
  constexpr std::size_t kAtOnce = 4;
  const nlohmann::json listed = data::parse_stored_json(
      read(name + kComplete), url_ + "/" + name + kComplete, kCompleteFormat)["files"];
  std::vector<std::string> files;
  double total = 0;
  for (const auto& [file, stamp] : listed.items()) {
    if (!has(files.emplace_back(fmt::format("{}/{}", name, file))))
      throw data::DamagedFile(fmt::format("{}/{}: is missing", url_, files.back()));
    total += static_cast<double>(listing_.at(files.back()).bytes);
  }
  fs::create_directories(destination.parent_path());
  data::StagedFolder staged(destination);
  std::optional<ProgressBar> bar;
  if (total > 16.0 * kSmallFile) bar.emplace("download", 0, total);
  std::mutex guard;
  double done = 0;
  remote::side_by_side(files.size(), kAtOnce, [&](std::size_t index) {
    const std::string& file = files[index];
    std::int64_t own = 0;
    bucket_.download(prefix_ + file, listing_.at(file), staged.path() / fs::path(file).filename(),
                     [&](std::int64_t now) {
                       const std::scoped_lock lock(guard);
                       done += static_cast<double>(now - std::exchange(own, now));
                       if (bar) bar->update(done, short_count(done) + "B");
                     });
  });
  try {
    verify(staged.path());
  } catch (const data::DamagedFile& damage) {
    throw data::DamagedFile(
        data::replace_all(damage.cause(), staged.path().string(), url_ + "/" + name));
  }
  staged.commit();
}

}  // namespace trainyard
