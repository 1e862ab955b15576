#include "pipeline/checkpoint/folders.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>

#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "pipeline/checkpoint/held_folder.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "step-";

}  // namespace

fs::path CheckpointFolders::path_of(std::int64_t step) const {
  return folder_ / fmt::format("{}{:06}", kPrefix, step);
}

std::vector<std::int64_t> CheckpointFolders::steps_newest_first() const {
  std::vector<std::int64_t> steps;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, missing)) {
    const std::string name = entry.path().filename();
    std::int64_t step = 0;
    if (name.starts_with(kPrefix))
      std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), step);
    if (entry.path() == path_of(step)) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

std::optional<fs::path> CheckpointFolders::newest() const {
  const std::vector<std::int64_t> steps = steps_newest_first();
  return steps.empty() ? std::nullopt : std::optional(path_of(steps.front()));
}

std::optional<fs::path> CheckpointFolders::before(const fs::path& checkpoint) const {
  const std::vector<std::int64_t> steps = steps_newest_first();
  for (std::size_t at = 1; at < steps.size(); ++at) {
    if (path_of(steps[at - 1]) == checkpoint) return path_of(steps[at]);
  }
  return std::nullopt;
}

std::optional<fs::path> CheckpointFolders::newest_intact() const {
  for (const std::int64_t step : steps_newest_first()) {
    fs::path checkpoint = path_of(step);
    try {
      CheckpointRecord::read(checkpoint).verify(checkpoint);
      return checkpoint;
    } catch (const data::DamagedFile& damage) {
      const fs::path aside = checkpoint.string() + ".damaged";
      spdlog::warn("{}; setting that checkpoint aside as {}", damage.what(),
                   aside.filename().string());
      fs::remove_all(aside);
      fs::rename(checkpoint, aside);
    }
  }
  return std::nullopt;
}

void CheckpointFolders::remove_old(std::int64_t keep,
                                   std::optional<std::int64_t> pinned_step) const {
  for (const std::int64_t step : steps_newest_first()) {
    if (keep-- > 0 || step == pinned_step) continue;
    when_not_held(path_of(step), {}, [&] { data::remove_atomically(path_of(step)); });
  }
}

}  // namespace trainyard
