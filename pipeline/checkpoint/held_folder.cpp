#include "pipeline/checkpoint/held_folder.h"

#include <stdexcept>
#include <thread>

#include "pipeline/checkpoint/record.h"
#include "pipeline/run/stop_request.h"

namespace trainyard {

using data::FileLock;

std::optional<HeldFolder> HeldFolder::hold(const std::filesystem::path& folder) {
  while (is_checkpoint(folder)) {
    try {
      auto lock = std::make_unique<FileLock>(folder / kRecordFile, FileLock::Kind::kShared);
      lock->lock();
      if (lock->is_in_place()) return HeldFolder(folder, std::move(lock));
    } catch (const std::invalid_argument&) {
      if (is_checkpoint(folder)) throw;
    }
  }
  if (!std::filesystem::exists(folder)) return std::nullopt;
  return HeldFolder(folder, nullptr);
}

bool when_not_held(const std::filesystem::path& folder, std::chrono::seconds patience,
                   const std::function<void()>& change) {
  std::optional<FileLock> lock;
  if (is_checkpoint(folder)) lock.emplace(folder / kRecordFile);
  const auto end = std::chrono::steady_clock::now() + patience;
  while (lock && !lock->try_lock()) {
    if (std::chrono::steady_clock::now() >= end || stop_signal() != 0) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  change();
  return true;
}

}  // namespace trainyard
