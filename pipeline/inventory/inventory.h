#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace trainyard::inventory {

enum class Kind : std::uint8_t { kRun, kSweep, kNightly, kEvaluation, kCache, kAdapter, kLink };

struct Item {
  Kind kind;
  std::filesystem::path path;
  bool is_nested = false;  // in a sweep or nightly
  bool is_behind_link = false;
};

// Trainyard's folders at any depth under `top`, by path. Links are followed only directly in `top`,
// or if they name such a folder. Each link to a folder is an item too.
std::vector<Item> find_items(const std::filesystem::path& top);

// The folders in it, sorted. There are none if it cannot be read.
std::vector<std::filesystem::path> folders_in(const std::filesystem::path& folder);
// Without what links lead to. Files may come and go meanwhile.
std::int64_t bytes_in(const std::filesystem::path& path);

}  // namespace trainyard::inventory
