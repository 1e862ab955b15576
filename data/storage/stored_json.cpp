#include "data/storage/stored_json.h"

#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "data/storage/content_hash.h"
#include "data/storage/files.h"
#include "data/text/json_text.h"
#include "data/text/log_once.h"

namespace trainyard::data {
namespace {

constexpr const char* kChecksum = "self_checksum";

// Null unless it is an object with a format and a version.
nlohmann::json parse_labelled(std::string_view text) {
  try {
    nlohmann::json fields = parse_json(text);
    const bool has_label =
        fields.is_object() && fields["format"].is_string() && fields["version"].is_number_integer();
    return has_label ? fields : nullptr;
  } catch (const std::invalid_argument&) {
    return nullptr;
  }
}

}  // namespace

std::string to_json_text(const nlohmann::json& document) {
  return document.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

nlohmann::json labelled(StoredFormat format, nlohmann::json fields) {
  fields.erase(kChecksum);
  fields.update({{"format", format.name}, {"version", format.version}});
  if (!format.is_editable) {
    // As a reader gets it, with NaN as null and all text valid.
    fields[kChecksum] = hash_text(nlohmann::json::parse(to_json_text(fields)).dump());
  }
  return fields;
}

void write_stored_json(const std::filesystem::path& file, StoredFormat format,
                       nlohmann::json fields) {
  write_atomically(file, to_json_text(labelled(format, std::move(fields))));
}

nlohmann::json read_stored_json_if_intact(const std::filesystem::path& file, StoredFormat format) {
  try {
    return read_stored_json(file, format);
  } catch (const DamagedFile& damage) {
    if (std::filesystem::exists(file)) warn_once(damage.cause() + "; going on without it");
    return nullptr;
  }
}

nlohmann::json read_stored_json(const std::filesystem::path& file, StoredFormat format) {
  // Lacking permission is no damage, so read_file's own error passes.
  return parse_stored_json(std::filesystem::is_regular_file(file) ? read_file(file) : "", file,
                           format);
}

nlohmann::json parse_stored_json(std::string_view text, const std::string& place,
                                 StoredFormat format) {
  nlohmann::json fields = parse_labelled(text);
  if (fields.is_null() || fields["format"].get<std::string>() != format.name) {
    throw DamagedFile(place + ": is missing or damaged");
  }
  if (fields["version"] > format.version) {
    throw std::invalid_argument(
        fmt::format("{}: has format version {}, but this Trainyard reads up to {}; upgrade it",
                    place, fields["version"].dump(), format.version));
  }
  const nlohmann::json checksum = fields.value(kChecksum, nlohmann::json());
  fields.erase(kChecksum);
  if (!checksum.is_null() && checksum != hash_text(fields.dump()))
    throw DamagedFile(place + ": fails its checksum");
  return fields;
}

bool is_stored_json(const std::filesystem::path& file) {
  constexpr std::uintmax_t kLargerThanAnyOfOurs = 1U << 20U;
  std::error_code missing;
  if (std::filesystem::file_size(file, missing) > kLargerThanAnyOfOurs) return false;
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  nlohmann::json fields = parse_labelled(text.str());
  return !fields.is_null() && fields["format"].get<std::string>().starts_with("trainyard-");
}

}  // namespace trainyard::data
