#include "data/storage/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace trainyard::data {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPartial = ".partial";

fs::path hidden_twin(const fs::path& path) {
  return path.parent_path() /
         fmt::format(".{}.{:08x}{}", path.filename().string(), std::random_device()(), kPartial);
}

void sync_entry_of(const fs::path& path) {
  File::for_reading(fs::absolute(path).parent_path()).sync();
}

void rename_durably(const fs::path& from, const fs::path& to) {
  fs::rename(from, to);
  sync_entry_of(to);
}

}  // namespace

File::File(fs::path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

File File::for_reading(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    const std::string cause = std::generic_category().message(errno);
    throw std::invalid_argument(fmt::format("{}: cannot be read: {}", path.string(), cause));
  }
  return {path, descriptor};
}

File File::for_appending(const fs::path& path) {
  File file(path, -1);
  file.descriptor_ = ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (file.descriptor_ < 0) file.fail("write");
  return file;
}

File File::temporary() {
  const char* chosen = std::getenv("TMPDIR");
  const fs::path folder = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  std::string name = folder / "trainyard-XXXXXX";
  File file("a temporary file in " + folder.string() + " (TMPDIR chooses the folder)", -1);
  file.descriptor_ = ::mkostemp(name.data(), O_CLOEXEC);
  if (file.descriptor_ < 0) file.fail("write");
  fs::remove(name);
  return file;
}

std::string File::read_block(std::size_t most) {
  std::string block(most, '\0');
  const ssize_t count = ::read(descriptor_, block.data(), block.size());
  if (count < 0) fail("read");
  block.resize(count);
  return block;
}

void File::read_at(std::uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count =
        ::pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    if (count == 0) errno = ENODATA;
    if (count <= 0) fail("read");
    offset += count;
    into = into.subspan(count);
  }
}

void File::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0) fail("write");
    bytes.remove_prefix(count);
  }
}

void File::start_sync() const {
  ::sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);  // sync() reports any failure
}

void File::sync() {
  if (::fsync(descriptor_) != 0 && errno != EINVAL) fail("write");  // EINVAL: nothing to sync
}

std::int64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail("read");
  return status.st_size;
}

void File::fail(const char* action) const {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(),
                          fmt::format("cannot {} {}", action, path_.string()));
}

std::string read_file(const fs::path& path) {
  if (fs::is_directory(path))
    throw std::invalid_argument(path.string() + ": is a folder, not a file");
  File file = File::for_reading(path);
  std::string content;
  for (std::string block = file.read_block(); !block.empty(); block = file.read_block()) {
    content += block;
  }
  return content;
}

std::string lower_extension(const std::filesystem::path& file) {
  std::string extension = file.extension();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  return extension.erase(0, 1);
}

void refuse_lfs_pointer(const fs::path& path, std::string_view start) {
  if (!start.starts_with("version https://git-lfs.github.com/spec/")) return;
  throw std::invalid_argument(
      path.string() +
      ": is a Git LFS pointer, not the file itself; install git-lfs and run `git lfs pull`");
}

void write_atomically(const fs::path& path, std::string_view content) {
  fill_atomically(path,
                  [&](const fs::path& staging) { File::for_appending(staging).append(content); });
}

void fill_atomically(const fs::path& path, const std::function<void(const fs::path&)>& fill) {
  const fs::path staging = hidden_twin(path);
  try {
    fill(staging);
    File::for_appending(staging).sync();
    rename_durably(staging, path);
  } catch (...) {
    std::error_code ignored;
    fs::remove(staging, ignored);
    throw;
  }
}

StagedFolder::StagedFolder(fs::path destination, Unfinished unfinished)
    : destination_(std::move(destination)),
      staging_(hidden_twin(destination_)),
      is_kept_(unfinished == Unfinished::kKept) {
  if (is_kept_) staging_.replace_filename("." + destination_.filename().string() + ".unfinished");
  fs::create_directory(staging_);
  if (is_kept_) remove_leftovers(staging_);
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  if (!is_kept_) fs::remove_all(staging_, ignored);
}

void StagedFolder::commit() {
  for (const fs::directory_entry& entry : fs::directory_iterator(staging_)) {
    File::for_reading(entry.path()).sync();
  }
  File::for_reading(staging_).sync();
  is_kept_ = false;
  // Swapped where the file system can, so that a crash finds the old folder or the new.
  if (renameat2(AT_FDCWD, staging_.c_str(), AT_FDCWD, destination_.c_str(), RENAME_EXCHANGE) == 0) {
    sync_entry_of(destination_);
    return;
  }
  if (fs::exists(destination_)) remove_atomically(destination_);
  rename_durably(staging_, destination_);
}

void remove_atomically(const fs::path& folder) {
  const fs::path hidden = hidden_twin(folder);
  fs::rename(folder, hidden);
  std::error_code ignored;  // NFS keeps files that a reader has open; they go as leftovers later
  fs::remove_all(hidden, ignored);
}

void remove_leftovers(const fs::path& parent, std::string_view name_prefix) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("." + std::string(name_prefix)) && name.ends_with(kPartial)) {
      fs::remove_all(entry.path(), ignored);
    }
  }
}

}  // namespace trainyard::data
