#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <stdexcept>
#include <string>
#include <string_view>

namespace trainyard::data {

// Each JSON file that Trainyard reads back says what it is, and in which version.
struct StoredFormat {
  std::string_view name;  // starts with "trainyard-"
  int version;
  bool is_editable = false;  // by users, so that it has no checksum
};

// Indented, with bytes that are not UTF-8 replaced.
std::string to_json_text(const nlohmann::json& document);

// The fields with the format's name and version, and a checksum of it all.
nlohmann::json labelled(StoredFormat format, nlohmann::json fields);

void write_stored_json(const std::filesystem::path& file, StoredFormat format,
                       nlohmann::json fields);

// Throws DamagedFile, or plain std::invalid_argument for a version from a later release. Without a
// checksum, as from an earlier release, the content is trusted.
nlohmann::json read_stored_json(const std::filesystem::path& file, StoredFormat format);
// For what can be done without: null if it is missing, and with a warning if it is damaged.
nlohmann::json read_stored_json_if_intact(const std::filesystem::path& file, StoredFormat format);
// From a text, which errors call `place`.
nlohmann::json parse_stored_json(std::string_view text, const std::string& place,
                                 StoredFormat format);

class DamagedFile : public std::invalid_argument {
 public:
  explicit DamagedFile(const std::string& cause, const std::string& advice = "")
      : invalid_argument(advice.empty() ? cause : cause + "; " + advice),
        cause_bytes_(cause.size()) {}

  // For a caller that has better advice.
  [[nodiscard]] std::string cause() const { return {what(), cause_bytes_}; }

 private:
  std::size_t cause_bytes_;
};

// Whether this is a JSON file that Trainyard wrote, of whatever format.
bool is_stored_json(const std::filesystem::path& file);

}  // namespace trainyard::data
