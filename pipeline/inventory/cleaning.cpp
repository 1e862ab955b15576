#include "pipeline/inventory/cleaning.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "data/cache.h"
#include "data/remote/downloads.h"
#include "data/storage/checksums.h"
#include "data/text/regex.h"
#include "data/tokenizer/codec.h"
#include "pipeline/checkpoint/folders.h"
#include "pipeline/config/setting.h"
#include "pipeline/inventory/needs.h"
#include "pipeline/inventory/own_files.h"
#include "pipeline/run/run_folder.h"
#include "pipeline/run/summary.h"

namespace trainyard::inventory {
namespace {

namespace fs = std::filesystem;

bool is_old(const Item& item) {
  return item.kind == Kind::kRun &&
         data::Regex(R"((?s).+\.old-\d+)").matches(item.path.filename().string());
}

// Whoever uses it has a lock on one of `locks`.
bool remove_unless_locked(const fs::path& path, const std::vector<fs::path>& locks) {
  std::vector<data::FileLock> held;
  for (const fs::path& file : locks) {
    if (fs::exists(file) && !held.emplace_back(file).try_lock()) return false;
  }
  if (!fs::is_directory(path)) return fs::remove(path);
  data::remove_atomically(path);
  return true;
}

// Without a sound model, the last checkpoint is all that is left of the run.
std::string problem_with_model(const RunFolder& run) {
  if (!holds_weights(run.model())) return "the run's model is missing";
  try {
    data::verify_folder(run.model());
    return "";
  } catch (const data::DamagedFile&) {
    return "the run's model is damaged";
  }
}

class Planner {
 public:
  explicit Planner(Needs needs) : needs_(std::move(needs)) {}

  void add_old_run(const fs::path& folder) { add(folder, "old run", {folder / ".lock"}); }

  void add_checkpoints(const fs::path& folder) {
    const RunFolder run(folder);
    const CheckpointFolders checkpoints(run.checkpoints());
    if (Summary::read(folder).value_or(Summary{}).status != Status::kFinished ||
        fs::is_symlink(run.checkpoints()) || !checkpoints.newest())
      return;
    if (const std::string problem = problem_with_model(run); !problem.empty())
      return plan.kept.push_back({run.checkpoints(), problem});
    for (const std::int64_t step : checkpoints.steps_newest_first() | std::views::reverse)
      add(checkpoints.path_of(step), "checkpoint",
          {folder / ".lock", checkpoints.path_of(step) / kRecordFile});
  }

  void add_cache(const fs::path& cache) {
    for (const fs::path& entry : folders_in(cache)) {
      if (data::Cache::is_entry_name(entry.filename()) && !needs_.has_cached(hash_of_entry(entry)))
        add(entry, "cache entry", {entry / data::kIndexFile});
    }
    const fs::path downloads = cache / remote::kDownloadsFolder;
    if (!fs::is_directory(fs::symlink_status(downloads))) return;
    for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(downloads), {})) {
      const std::string name = file.filename();
      if (data::Regex("[0-9a-f]{16}-[0-9a-f]{16}-.*").matches(name) &&
          !needs_.has_cached(name.substr(0, name.find('-'))))
        add(file, "download", {downloads / remote::kReadersFile});
    }
  }

  CleaningPlan plan;

 private:
  static std::string hash_of_entry(const fs::path& entry) {
    if (fs::exists(entry / data::kTokenizerJsonFile))
      return data::hash_file(entry / data::kTokenizerJsonFile);
    const Json index =
        data::read_stored_json_if_intact(entry / data::kIndexFile, data::kIndexFormat);
    return index.is_object() ? index.value("hash", "") : "damaged";
  }

  void add(const fs::path& path, const char* what, const std::vector<fs::path>& locks) {
    if (fs::is_symlink(path)) return;
    std::string reason = needs_.reason_for(path);
    if (const std::optional<fs::path> foreign = foreign_file_in(path))
      reason = fmt::format("it holds {}, which is not Trainyard's",
                           foreign->lexically_relative(path).string());
    if (std::ranges::any_of(locks, data::FileLock::is_held)) reason = "it is in use";
    if (!reason.empty()) return plan.kept.push_back({path, reason});
    plan.disposable.push_back(
        {path, what, bytes_in(path), [=] { return remove_unless_locked(path, locks); }});
  }

  Needs needs_;
};

}  // namespace

CleaningPlan plan_cleaning(const fs::path& top, bool with_old) {
  const std::vector<Item> items = find_items(top);
  // One run, sweep or cache is needed by those beside it.
  const bool is_one_item = !items.empty() && items.front().path == top;
  std::vector<Item> users = is_one_item ? find_items(top.parent_path()) : items;
  if (is_one_item) users.insert(users.end(), items.begin(), items.end());

  // An old run that stays has needs as any other, so those are decided first.
  Planner old_runs{Needs(users)};
  for (const Item& item : items) {
    if (with_old && is_old(item) && !item.is_behind_link) old_runs.add_old_run(item.path);
  }
  const auto goes = [&](const Item& item) {
    return std::ranges::count(old_runs.plan.disposable, item.path, &Disposable::path) > 0;
  };
  std::erase_if(users, goes);
  Planner rest{Needs(users)};
  rest.plan = old_runs.plan;
  for (const Item& item : items) {
    const auto hides = [&](const Item& other) {
      return other.is_behind_link && *other.path.lexically_relative(item.path).begin() != "..";
    };
    if (item.kind == Kind::kLink && std::ranges::any_of(items, hides))
      rest.plan.kept.push_back(
          {item.path, "it is a link; to clean what it leads to, name it as DIR"});
    if (item.is_behind_link || goes(item)) continue;
    if (item.kind == Kind::kRun) rest.add_checkpoints(item.path);
    if (item.kind == Kind::kCache) rest.add_cache(item.path);
  }
  return rest.plan;
}

}  // namespace trainyard::inventory
