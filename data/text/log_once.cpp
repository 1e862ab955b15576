#include "data/text/log_once.h"

#include <spdlog/spdlog.h>

#include <mutex>
#include <set>

namespace trainyard {
namespace {

void log_once(spdlog::level::level_enum level, const std::string& message) {
  static std::mutex guard;
  static std::set<std::string> logged;
  const std::scoped_lock lock(guard);
  if (logged.insert(message).second) spdlog::log(level, "{}", message);
}

}  // namespace

void warn_once(const std::string& message) { log_once(spdlog::level::warn, message); }

void inform_once(const std::string& message) { log_once(spdlog::level::info, message); }

}  // namespace trainyard
