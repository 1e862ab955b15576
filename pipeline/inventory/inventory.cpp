#include "pipeline/inventory/inventory.h"

#include <algorithm>
#include <map>
#include <set>

#include "data/cache.h"
#include "models/formats/model_config.h"
#include "pipeline/config/sources.h"
#include "pipeline/inventory/own_files.h"
#include "pipeline/run/evaluation_folder.h"
#include "pipeline/run/sweep_folder.h"

namespace trainyard::inventory {
namespace {

namespace fs = std::filesystem;

// Other programs use the same file names, but not two of them together, or not with our label.
std::optional<Kind> kind_of(const fs::path& folder) {
  const auto has_own = [&](const char* name) {
    return fs::exists(folder / name) && data::is_stored_json(folder / name);
  };
  if (is_run(folder) && (fs::exists(RunFolder(folder).log_file()) || has_own(kManifestFile)))
    return Kind::kRun;
  if (SweepFolder(folder).holds_sweep() && fs::exists(folder / "launches")) return Kind::kSweep;
  if (has_own("nightly.json")) return Kind::kNightly;
  if (is_evaluation(folder)) return Kind::kEvaluation;
  if (data::Cache::lies_in(folder)) return Kind::kCache;
  if (fs::exists(folder / models::kAdapterConfigFile)) return Kind::kAdapter;
  return std::nullopt;
}

class Finder {
 public:
  void visit(const Item& place, int depth) {
    try {
      const std::optional<Kind> kind = kind_of(place.path);
      const bool is_link = depth > 0 && fs::is_symlink(place.path);
      if (kind) add({*kind, place.path, place.is_nested, place.is_behind_link});
      if (is_link) links_.push_back({Kind::kLink, place.path});
      const bool is_hidden = depth > 0 && place.path.filename().string().starts_with('.');
      if (kind == Kind::kCache || (!kind && is_hidden) || (is_link && depth > 1 && !kind) ||
          !entered_.insert({fs::canonical(place.path), place.is_behind_link}).second)
        return;
      const bool is_nested = place.is_nested || kind == Kind::kSweep || kind == Kind::kNightly;
      for (const fs::path& inside : folders_in(place.path)) {
        if (kind != Kind::kRun || !is_part_of_run(inside.filename()))
          visit({{}, inside, is_nested, place.is_behind_link || fs::is_symlink(inside)}, depth + 1);
      }
    } catch (const fs::filesystem_error&) {
      return;  // another user's folder, or one that has just gone
    }
  }

  [[nodiscard]] std::vector<Item> items() const {
    std::vector<Item> all = links_;
    for (const auto& [real_path, item] : found_) all.push_back(item);
    std::ranges::sort(all, {}, &Item::path);
    return all;
  }

 private:
  // A link such as "latest" must not hide the folder that it leads to.
  void add(const Item& item) {
    Item& known = found_.try_emplace(fs::canonical(item.path), item).first->second;
    if (!item.is_behind_link) known = item;
  }

  std::map<fs::path, Item> found_;
  std::vector<Item> links_;
  std::set<std::pair<fs::path, bool>> entered_;  // since links may form a circle
};

}  // namespace

std::vector<Item> find_items(const fs::path& top) {
  if (!fs::is_directory(top))
    throw std::invalid_argument(shown(top) +
                                ": is no folder; name one that holds runs, such as runs");
  Finder finder;
  finder.visit({.kind = {}, .path = top}, 0);
  return finder.items();
}

std::vector<fs::path> folders_in(const fs::path& folder) {
  std::vector<fs::path> folders;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.is_directory(ignored)) folders.push_back(entry.path());
  }
  std::ranges::sort(folders);
  return folders;
}

std::int64_t bytes_in(const fs::path& path) {
  std::error_code gone;
  const std::uintmax_t size = fs::file_size(path, gone);
  if (!gone) return static_cast<std::int64_t>(size);
  std::int64_t sum = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, gone))
    sum += entry.is_symlink(gone) ? 0 : bytes_in(entry.path());
  return sum;
}

}  // namespace trainyard::inventory
