#include "data/storage/checksums.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "data/storage/content_hash.h"
#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "data/text/log_once.h"

namespace trainyard::data {
namespace {

constexpr StoredFormat kChecksumsFormat{"trainyard-checksums", 1};

bool is_still_ours(const std::filesystem::path& file) {
  if (!std::filesystem::exists(file)) return false;
  if (file.extension() != ".safetensors" ||
      File::for_reading(file).read_block().find(kWriterMark) != std::string::npos)
    return true;
  inform_once(
      fmt::format("{}: seems to have been saved by another program, so it is not checked for "
                  "damage; if that is right, delete the {} beside it",
                  file.string(), kChecksumsFile));
  return false;
}

}  // namespace

bool is_any_file(const std::string& /*name*/) { return true; }

bool is_weights(const std::string& name) {
  return name.ends_with(".safetensors") && !name.starts_with("optimizer");
}

bool is_weights_or_tokenizer(const std::string& name) {
  return is_weights(name) || name.starts_with("tokenizer.");
}

nlohmann::json checksums_by_name(const std::vector<std::filesystem::path>& files) {
  const std::vector<std::string> hashes = hash_files(files);
  nlohmann::json checksums = nlohmann::json::object();
  for (std::size_t index = 0; index < files.size(); ++index)
    checksums[files[index].filename()] = hashes[index];
  return checksums;
}

nlohmann::json checksums_of(const std::filesystem::path& folder, NameFilter counts) {
  std::vector<std::filesystem::path> files;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder)) {
    if (counts(file.filename())) files.push_back(file);
  }
  return checksums_by_name(files);
}

void verify_checksums(const std::filesystem::path& folder, const nlohmann::json& checksums,
                      NameFilter counts) {
  std::vector<std::filesystem::path> files;
  for (const auto& [name, checksum] : checksums.items()) {
    if (!counts(name)) continue;
    if (!std::filesystem::is_regular_file(files.emplace_back(folder / name)))
      throw DamagedFile(files.back().string() + ": is missing");
  }
  const nlohmann::json found = checksums_by_name(files);
  for (const auto& [name, hash] : found.items()) {
    if (checksums.value(name, nlohmann::json()) != hash)
      throw DamagedFile((folder / name).string() + ": fails its checksum");
  }
}

void write_checksums(const std::filesystem::path& folder, NameFilter counts) {
  write_stored_json(folder / kChecksumsFile, kChecksumsFormat,
                    {{"files", checksums_of(folder, counts)}});
}

void verify_folder(const std::filesystem::path& folder, NameFilter counts) {
  if (!std::filesystem::exists(folder / kChecksumsFile)) return;
  try {
    const nlohmann::json listed =
        read_stored_json(folder / kChecksumsFile, kChecksumsFormat)["files"];
    nlohmann::json present = nlohmann::json::object();
    for (const auto& [name, checksum] : listed.items()) {
      if (is_still_ours(folder / name)) present[name] = checksum;
    }
    verify_checksums(folder, present, counts);
  } catch (const DamagedFile& damage) {
    throw DamagedFile(
        damage.cause(),
        fmt::format("restore it, or if you changed it on purpose, delete {} from that folder. "
                    "`trainyard run` makes a run's model/ again from its last checkpoint, and "
                    "`export` a folder that you have deleted",
                    kChecksumsFile));
  }
}

}  // namespace trainyard::data
