#include "data/storage/stored_json.h"

#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "data/storage/files.h"

namespace trainyard::data {
namespace {

// Null unless it is an object with a format and a version.
nlohmann::json parse_stored(const std::filesystem::path& file) {
  if (!std::filesystem::is_regular_file(file)) return nullptr;
  nlohmann::json fields =
      nlohmann::json::parse(std::ifstream(file), nullptr, /*allow_exceptions=*/false);
  const bool labelled =
      fields.is_object() && fields["format"].is_string() && fields["version"].is_number_integer();
  return labelled ? fields : nullptr;
}

}  // namespace

std::string to_json_text(const nlohmann::json& document) {
  return document.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

void write_stored_json(const std::filesystem::path& file, StoredFormat format,
                       nlohmann::json fields) {
  fields["format"] = format.name;
  fields["version"] = format.version;
  write_atomically(file, to_json_text(fields));
}

nlohmann::json read_stored_json(const std::filesystem::path& file, StoredFormat format) {
  if (std::filesystem::exists(file)) File::for_reading(file);  // lacking permission is no damage
  nlohmann::json fields = parse_stored(file);
  if (fields.is_null() || fields["format"].get<std::string>() != format.name) {
    throw DamagedFile(file.string() + ": is missing or damaged");
  }
  if (fields["version"] > format.version) {
    throw std::invalid_argument(
        fmt::format("{}: has format version {}, but this Trainyard reads up to {}; upgrade it",
                    file.string(), fields["version"].dump(), format.version));
  }
  return fields;
}

bool is_stored_json(const std::filesystem::path& file) {
  constexpr std::uintmax_t kLargerThanAnyOfOurs = 1U << 20U;
  std::error_code missing;
  if (std::filesystem::file_size(file, missing) > kLargerThanAnyOfOurs) return false;
  nlohmann::json fields = parse_stored(file);
  return !fields.is_null() && fields["format"].get<std::string>().starts_with("trainyard-");
}

}  // namespace trainyard::data
