#include "pipeline/run/run_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "data/storage/content_hash.h"
#include "data/storage/stored_json.h"
#include "pipeline/config/sources.h"

namespace trainyard {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Manifest, identity, token_hashes, folder, from,
                                                pretrained, launch, first_processes, job,
                                                joins_pieces, example_encoding, sources, id,
                                                created, first_start, latest_start, total_steps)

namespace {

namespace fs = std::filesystem;

constexpr data::StoredFormat kRunFormat{"trainyard-run", 1};

}  // namespace

Manifest parse_manifest(const std::string& text, const std::string& place) {
  try {
    auto manifest = data::parse_stored_json(text, place, kRunFormat).get<Manifest>();
    if (!manifest.identity.is_object()) throw data::DamagedFile(place + ": is damaged");
    // A run of an earlier release has none.
    if (manifest.id.empty())
      manifest.id = data::hash_text(manifest.identity.dump() + manifest.folder);
    return manifest;
  } catch (const nlohmann::json::exception&) {
    throw data::DamagedFile(place + ": is damaged");
  }
}

bool is_unused(const fs::path& folder) {
  if (!fs::exists(folder)) return true;
  return fs::is_directory(folder) &&
         std::ranges::all_of(fs::directory_iterator(folder), [](const fs::directory_entry& entry) {
           const std::string name = entry.path().filename();
           return name.starts_with('.') || name == "lost+found" ||
                  fs::exists(entry.path() / "CACHEDIR.TAG");
         });
}

bool RunFolder::holds_run() const { return fs::exists(path_ / kManifestFile); }

std::optional<Manifest> RunFolder::read_manifest() const {
  if (is_unused(path_)) return std::nullopt;
  std::string way_on = "; choose another folder with --name or run.dir";
  if (fs::exists(checkpoints())) {
    way_on += ", and go on from here with --set train.from=" + shown(checkpoints() / "step-NNNNNN");
  }
  if (!holds_run())
    throw std::invalid_argument(shown(path_) + ": exists and is no run folder" + way_on);
  const fs::path file = path_ / kManifestFile;
  try {
    return parse_manifest(fs::is_regular_file(file) ? data::read_file(file) : "", file);
  } catch (const data::DamagedFile&) {
    throw std::invalid_argument(shown(file) + ": is damaged, or not Trainyard's" + way_on);
  }
}

void RunFolder::write_manifest(const Manifest& manifest) const {
  data::write_stored_json(path_ / kManifestFile, kRunFormat, manifest);
}

fs::path RunFolder::moved_along(const fs::path& stored, const Manifest& manifest) const {
  return (path_ / stored.lexically_relative(manifest.folder)).lexically_normal();
}

void RunFolder::lock() {
  if (lock_) return;
  std::error_code failure;
  fs::create_directories(path_, failure);
  if (failure) {
    throw std::invalid_argument(fmt::format("{}: cannot be created ({}); choose another run.dir",
                                            shown(path_), failure.message()));
  }
  if (!lock_.emplace(path_ / ".lock").try_lock()) {
    lock_.reset();
    throw std::invalid_argument(shown(path_) +
                                ": another process is using this run; wait for it, "
                                "or start a different run with --name");
  }
  data::remove_leftovers(path_);
  data::remove_leftovers(checkpoints());
}

void RunFolder::check_is_in_place() const {
  if (!lock_ || lock_->is_in_place()) return;
  throw std::runtime_error(shown(path_) +
                           ": was moved or deleted during the run. To resume from its last "
                           "checkpoint, give its new path to `trainyard run`");
}

void RunFolder::while_in_place(const std::function<void()>& write) const {
  check_is_in_place();
  try {
    write();
  } catch (const std::exception&) {
    check_is_in_place();
    throw;
  }
}

fs::path RunFolder::move_aside() {
  lock();
  fs::path aside;
  for (int number = 1; aside.empty() || fs::exists(aside); ++number) {
    aside = fmt::format("{}.old-{}", path_.string(), number);
  }
  fs::rename(path_, aside);
  lock_.reset();
  return aside;
}

}  // namespace trainyard
