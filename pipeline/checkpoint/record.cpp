#include "pipeline/checkpoint/record.h"

#include <future>
#include <map>

#include "data/storage/content_hash.h"
#include "data/storage/stored_json.h"

namespace trainyard {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, step, samples, warmup_steps, source_step, tokens,
                                   skipped_steps, bad_steps_in_a_row, loss, seconds, steady_tokens,
                                   steady_seconds, peak_gib, joules)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckpointRecord, progress, identity, validation_loss, checksums)

namespace {

namespace fs = std::filesystem;

constexpr data::StoredFormat kCheckpointFormat{"trainyard-checkpoint", 1};

}  // namespace

void CheckpointRecord::write(const fs::path& folder) {
  std::map<std::string, std::future<std::string>> hashes;
  for (const fs::directory_entry& file : fs::directory_iterator(folder))
    hashes[file.path().filename()] = std::async(std::launch::async, data::hash_file, file.path());
  checksums = nlohmann::json::object();
  for (auto& [name, hash] : hashes) checksums[name] = hash.get();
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

}  // namespace trainyard
