#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

// The checksums of a folder's files, as an object by file name.
namespace trainyard::data {

constexpr const char* kChecksumsFile = "checksums.json";

// In the metadata of our safetensors files. One that another program has saved anew, as after
// averaging weights, lacks it and is not damaged.
constexpr const char* kWriterMark = "trainyard";

using NameFilter = bool (*)(const std::string& name);

bool is_any_file(const std::string& name);
bool is_weights(const std::string& name);
// A model's other files are configs and templates, which users may edit.
bool is_weights_or_tokenizer(const std::string& name);

nlohmann::json checksums_by_name(const std::vector<std::filesystem::path>& files);
nlohmann::json checksums_of(const std::filesystem::path& folder, NameFilter counts = is_any_file);
// Throws DamagedFile with the file's name.
void verify_checksums(const std::filesystem::path& folder, const nlohmann::json& checksums,
                      NameFilter counts = is_any_file);

// The same through kChecksumsFile. A folder without one passes, and so do a deleted file and
// weights without kWriterMark.
void write_checksums(const std::filesystem::path& folder, NameFilter counts = is_any_file);
void verify_folder(const std::filesystem::path& folder, NameFilter counts = is_any_file);

}  // namespace trainyard::data
