#pragma once

#include <filesystem>

#include "data/storage/files.h"

namespace trainyard::data {

// A record lock of the kernel. It holds across containers and, over NFS, across hosts. It ends
// with its process and is not in the file's bytes, so a dead or copied one blocks nobody.
// A file system without locks gives a warning and counts as locked.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& file);

  [[nodiscard]] bool try_lock();
  void lock();

 private:
  bool request(int command);

  std::filesystem::path path_;
  File file_;
};

}  // namespace trainyard::data
