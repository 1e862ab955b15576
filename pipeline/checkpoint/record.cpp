#include "pipeline/checkpoint/record.h"

#include "data/storage/checksums.h"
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
  checksums = data::checksums_of(folder);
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
  data::verify_checksums(folder, checksums);
}

bool is_checkpoint(const fs::path& folder) { return fs::exists(folder / kRecordFile); }

}  // namespace trainyard
