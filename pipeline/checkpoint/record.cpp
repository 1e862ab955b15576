#include "pipeline/checkpoint/record.h"

#include "data/storage/checksums.h"
#include "data/storage/content_hash.h"
#include "data/storage/stored_json.h"
#include "models/formats/model_config.h"

namespace trainyard {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, step, samples, warmup_steps, source_step, tokens,
                                   skipped_steps, bad_steps_in_a_row, loss, seconds, steady_tokens,
                                   steady_seconds, peak_gib, joules)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckpointRecord, progress, identity, validation_loss, checksums)

namespace {

namespace fs = std::filesystem;

// Version 2 may have its tensors in several parts. One that has not is still written as version 1.
constexpr data::StoredFormat kCheckpointFormat{"trainyard-checkpoint", 2};

}  // namespace

void CheckpointRecord::write(const fs::path& folder) {
  checksums.update(data::checksums_of(
      folder, [](const std::string& name) { return !name.ends_with(".safetensors"); }));
  nlohmann::json fields = *this;
  fields["progress_checksum"] = data::hash_text(fields["progress"].dump());
  const bool has_parts = checksums.contains(models::kWeightsIndexFile);
  data::write_stored_json(folder / kRecordFile, {kCheckpointFormat.name, has_parts ? 2 : 1},
                          fields);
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

nlohmann::json CheckpointRecord::weights_checksum() const {
  std::string joined;
  for (const auto& [name, checksum] : checksums.items()) {
    if (data::is_weights(name)) joined += checksum.get<std::string>();
  }
  return joined;
}

bool is_checkpoint(const fs::path& folder) { return fs::exists(folder / kRecordFile); }

}  // namespace trainyard
