#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "data/storage/file_lock.h"

namespace trainyard {

// A model folder that is being read. If it is a checkpoint, its run leaves it alone meanwhile.
class HeldFolder {
 public:
  // Empty if the folder has just gone.
  static std::optional<HeldFolder> hold(const std::filesystem::path& folder);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  void release() { lock_.reset(); }

 private:
  HeldFolder(std::filesystem::path path, std::unique_ptr<data::FileLock> lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path path_;
  std::unique_ptr<data::FileLock> lock_;
};

// Calls `change` while nobody holds the folder. False if somebody did for all of `patience`, which
// a stop signal cuts short.
bool when_not_held(const std::filesystem::path& folder, std::chrono::seconds patience,
                   const std::function<void()>& change);

}  // namespace trainyard
