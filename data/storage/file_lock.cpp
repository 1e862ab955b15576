#include "data/storage/file_lock.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

namespace trainyard::data {
namespace {

bool would_block(const std::filesystem::path& file, decltype(flock::l_type) type) {
  if (access(file.c_str(), R_OK) != 0) return false;
  struct flock holder{.l_type = type, .l_whence = SEEK_SET};
  return ::fcntl(File::for_reading(file).descriptor(), F_OFD_GETLK, &holder) != 0 ||
         holder.l_type != F_UNLCK;
}

}  // namespace

FileLock::FileLock(const std::filesystem::path& file, Kind kind)
    : path_(file),
      kind_(kind),
      file_(kind == Kind::kShared ? File::for_reading(file) : File::for_appending(file)) {}

bool FileLock::is_taken(const std::filesystem::path& file) { return would_block(file, F_RDLCK); }

bool FileLock::is_held(const std::filesystem::path& file) { return would_block(file, F_WRLCK); }

bool FileLock::try_lock() { return request(F_OFD_SETLK); }

void FileLock::lock() {
  while (!request(F_OFD_SETLKW)) {
  }
}

bool FileLock::is_in_place() const {
  struct stat opened{};
  struct stat named{};
  return fstat(file_.descriptor(), &opened) == 0 && stat(path_.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

bool FileLock::request(int command) {
  struct flock whole_file{};
  whole_file.l_type = kind_ == Kind::kShared ? F_RDLCK : F_WRLCK;
  whole_file.l_whence = SEEK_SET;
  if (::fcntl(file_.descriptor(), command, &whole_file) == 0) return true;
  const int cause = errno;
  if (cause == EAGAIN || cause == EACCES || cause == EINTR) return false;
  is_real_ = false;
  static std::atomic_flag warned;
  if (warned.test_and_set()) return true;
  spdlog::warn("cannot lock {} ({}): make sure that no other process uses this folder",
               path_.string(), std::generic_category().message(cause));
  return true;
}

}  // namespace trainyard::data
