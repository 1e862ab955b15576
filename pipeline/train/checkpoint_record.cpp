#include "pipeline/train/checkpoint_record.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>

#include "data/storage/content_hash.h"
#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "pipeline/train/held_folder.h"

namespace trainyard {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, step, samples, warmup_steps, source_step, tokens,
                                   skipped_steps, bad_steps_in_a_row, loss, seconds, steady_tokens,
                                   steady_seconds, peak_gib, joules)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckpointRecord, progress, identity, validation_loss, checksums)

namespace {

namespace fs = std::filesystem;

constexpr data::StoredFormat kCheckpointFormat{"trainyard-checkpoint", 1};
constexpr std::string_view kPrefix = "step-";

}  // namespace

void CheckpointRecord::write(const fs::path& folder) {
  checksums = nlohmann::json::object();
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    checksums[file.path().filename().string()] = data::hash_file(file.path());
  }
  nlohmann::json fields = *this;
  fields["progress_checksum"] = data::hash_text(fields["progress"].dump());
  data::write_stored_json(folder / kRecordFile, kCheckpointFormat, fields);
}

CheckpointRecord CheckpointRecord::read(const fs::path& folder) {
  try {
    nlohmann::json fields = data::read_stored_json(folder / kRecordFile, kCheckpointFormat);
    if (fields["progress_checksum"] != data::hash_text(fields["progress"].dump())) {
      throw data::DamagedFile((folder / kRecordFile).string() + ": fails its checksum");
    }
    return fields.get<CheckpointRecord>();
  } catch (const nlohmann::json::exception&) {
    throw data::DamagedFile((folder / kRecordFile).string() + ": is damaged");
  }
}

void CheckpointRecord::verify(const fs::path& folder) const {
  for (const auto& [name, checksum] : checksums.items()) {
    const fs::path file = folder / name;
    if (!fs::is_regular_file(file)) throw data::DamagedFile(file.string() + ": is missing");
    if (checksum != data::hash_file(file))
      throw data::DamagedFile(file.string() + ": fails its checksum");
  }
}

bool is_checkpoint(const fs::path& folder) { return fs::exists(folder / kRecordFile); }

fs::path CheckpointShelf::place_of(std::int64_t step) const {
  return folder_ / fmt::format("{}{:06}", kPrefix, step);
}

std::vector<std::int64_t> CheckpointShelf::steps_newest_first() const {
  std::vector<std::int64_t> steps;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, missing)) {
    const std::string name = entry.path().filename();
    std::int64_t step = 0;
    if (name.starts_with(kPrefix))
      std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), step);
    if (entry.path() == place_of(step)) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

std::optional<fs::path> CheckpointShelf::newest() const {
  const std::vector<std::int64_t> steps = steps_newest_first();
  return steps.empty() ? std::nullopt : std::optional(place_of(steps.front()));
}

std::optional<fs::path> CheckpointShelf::before(const fs::path& checkpoint) const {
  const std::vector<std::int64_t> steps = steps_newest_first();
  for (std::size_t at = 1; at < steps.size(); ++at) {
    if (place_of(steps[at - 1]) == checkpoint) return place_of(steps[at]);
  }
  return std::nullopt;
}

std::optional<fs::path> CheckpointShelf::newest_whole() const {
  for (const std::int64_t step : steps_newest_first()) {
    fs::path checkpoint = place_of(step);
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

void CheckpointShelf::remove_old(std::int64_t keep, std::optional<std::int64_t> pinned_step) const {
  for (const std::int64_t step : steps_newest_first()) {
    if (keep-- > 0 || step == pinned_step) continue;
    when_not_held(place_of(step), {}, [&] { data::remove_atomically(place_of(step)); });
  }
}

}  // namespace trainyard
