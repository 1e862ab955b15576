#include "data/storage/file_lock.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <cerrno>
#include <system_error>

namespace trainyard::data {

FileLock::FileLock(const std::filesystem::path& file)
    : path_(file), file_(File::for_appending(file)) {}

bool FileLock::try_lock() { return request(F_OFD_SETLK); }

void FileLock::lock() {
  while (!request(F_OFD_SETLKW)) {
  }
}

bool FileLock::request(int command) {
  struct flock whole_file{};
  whole_file.l_type = F_WRLCK;
  whole_file.l_whence = SEEK_SET;
  if (::fcntl(file_.descriptor(), command, &whole_file) == 0) return true;
  const int cause = errno;
  if (cause == EAGAIN || cause == EACCES || cause == EINTR) return false;
  spdlog::warn("cannot lock {} ({}): make sure that no other process uses this folder",
               path_.string(), std::generic_category().message(cause));
  return true;
}

}  // namespace trainyard::data
