#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace trainyard::data {

// An open file. Failures throw std::system_error with its name, except that a file which cannot
// be opened for reading is bad input: std::invalid_argument.
class File {
 public:
  static File for_reading(const std::filesystem::path& path);
  static File for_appending(const std::filesystem::path& path);
  // For appending and reading. It has no name, and lies in $TMPDIR.
  static File temporary();
  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  // The next bytes; none at the end.
  std::string read_block(std::size_t most = std::size_t{1} << 18U);
  void read_at(std::uint64_t offset, std::span<std::byte> into) const;
  void append(std::string_view bytes);
  // Has the disk begin on what was appended, so that a later sync() waits less.
  void start_sync() const;
  void sync();
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  File(std::filesystem::path path, int descriptor);
  [[noreturn]] void fail(const char* action) const;

  std::filesystem::path path_;
  int descriptor_;
};

std::string read_file(const std::filesystem::path& path);

// "a.TXT" has "txt".
std::string lower_extension(const std::filesystem::path& file);

// `start` is the first bytes of the file. Without git-lfs, a clone has a pointer in its place.
void refuse_lfs_pointer(const std::filesystem::path& path, std::string_view start);

// Readers see the old content or the new, also after a crash.
void write_atomically(const std::filesystem::path& path, std::string_view content);
// The same for a file that `fill` writes, at the hidden path that it is given.
void fill_atomically(const std::filesystem::path& path,
                     const std::function<void(const std::filesystem::path&)>& fill);

// A folder that is filled under a hidden name and appears whole, or not at all. Its parent must
// exist: making it would bring back a run folder that has just been moved away.
class StagedFolder {
 public:
  enum class Unfinished : std::uint8_t {
    kRemoved,
    kKept,  // for the next writer to go on with; the caller holds a lock
  };

  explicit StagedFolder(std::filesystem::path destination,
                        Unfinished unfinished = Unfinished::kRemoved);
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;
  ~StagedFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return staging_; }
  // Syncs the files and renames the folder, replacing one that is there.
  void commit();

 private:
  std::filesystem::path destination_;
  std::filesystem::path staging_;
  bool is_kept_;
};

// Hides the folder first, so that nobody finds half of it.
void remove_atomically(const std::filesystem::path& folder);

// Removes what killed writers left in `parent` for names that start so. The caller holds the lock.
void remove_leftovers(const std::filesystem::path& parent, std::string_view name_prefix = "");

}  // namespace trainyard::data
