#pragma once

#include <filesystem>

#include "data/storage/files.h"

namespace trainyard::data {

// A record lock of the kernel. It holds across containers and, over NFS, across hosts. It ends
// with its process and is not in the file's bytes, so a dead or copied one blocks nobody.
// A file system without locks gives a warning and counts as locked.
class FileLock {
 public:
  enum class Kind : std::uint8_t {
    kExclusive,  // creates the file
    kShared,     // with other readers; it needs no right to write
  };

  explicit FileLock(const std::filesystem::path& file, Kind kind = Kind::kExclusive);

  // It looks without taking the lock, so it gets in nobody's way.
  static bool is_taken(const std::filesystem::path& file);
  // The same, but a shared lock counts too.
  static bool is_held(const std::filesystem::path& file);

  [[nodiscard]] bool try_lock();
  void lock();
  // False where the file system has no locks.
  [[nodiscard]] bool is_real() const { return is_real_; }
  // False if the file has been moved, removed or replaced since it was opened.
  [[nodiscard]] bool is_in_place() const;

 private:
  bool request(int command);

  std::filesystem::path path_;
  Kind kind_;
  File file_;
  bool is_real_ = true;
};

}  // namespace trainyard::data
