#pragma once

#include <functional>
#include <string>

#include "pipeline/inventory/inventory.h"

namespace trainyard::inventory {

struct Disposable {
  std::filesystem::path path;
  const char* what;  // "checkpoint", "cache entry", "download" or "old run"
  std::int64_t bytes;
  // Deletes it, or returns false if somebody has begun to use it.
  std::function<bool()> remove;
};

// Of the same kinds, but it has to stay.
struct Kept {
  std::filesystem::path path;
  std::string reason;
};

struct CleaningPlan {
  std::vector<Disposable> disposable;
  std::vector<Kept> kept;
};

// It changes nothing. `with_old` adds the folders that --restart has moved aside.
CleaningPlan plan_cleaning(const std::filesystem::path& top, bool with_old);

}  // namespace trainyard::inventory
