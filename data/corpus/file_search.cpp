#include "data/corpus/file_search.h"

#include <fnmatch.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <span>
#include <stdexcept>
#include <string>

#include "data/corpus/archives.h"
#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "data/text/json_text.h"

namespace trainyard::data {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOutputMark = ".trainyard-output";

class Search {
 public:
  explicit Search(const std::vector<fs::path>& excluded) {
    for (const fs::path& path : excluded) excluded_.insert(fs::weakly_canonical(path));
  }

  // Follows the rest of the pattern from `at`.
  void match(const fs::path& at, std::span<const std::string> rest) {
    if (rest.empty()) {
      if (fs::is_regular_file(at)) found_.insert(at);
      if (fs::is_directory(at)) descend(at, "*", rest);
    } else if (rest[0] == "**") {
      match(at, rest.subspan(1));
      if (rest.size() > 1) descend(at, "*", rest);
    } else if (fs::exists(at / rest[0])) {  // a real name wins, even with brackets in it
      match(at / rest[0], rest.subspan(1));
    } else {
      descend(at, rest[0], rest.subspan(1));
    }
  }

  [[nodiscard]] SearchResult result() const {
    return {{found_.begin(), found_.end()}, {dangling_.begin(), dangling_.end()}};
  }

 private:
  void descend(const fs::path& folder, const std::string& glob, std::span<const std::string> rest) {
    if (!fs::is_directory(folder)) return;
    const fs::path real = fs::canonical(folder);
    if (!entered_.insert(real).second) return;  // a link back to a folder above
    std::error_code failure;
    const fs::directory_iterator entries(folder, failure);
    if (failure)
      throw std::invalid_argument(folder.string() + ": cannot be read: " + failure.message());
    for (const fs::directory_entry& entry : entries) {
      const bool matches = fnmatch(glob.c_str(), entry.path().filename().c_str(), FNM_PERIOD) == 0;
      if (!matches) continue;
      if (!fs::exists(entry.path(), failure)) {
        dangling_.insert(entry.path());
      } else if (!is_skipped(entry)) {
        match(entry.path(), rest);
      }
    }
    entered_.erase(real);
  }

  [[nodiscard]] bool is_skipped(const fs::directory_entry& entry) const {
    if (excluded_.contains(fs::canonical(entry.path()))) return true;
    std::error_code unreadable;  // entering the folder reports it
    return entry.is_directory() && (entry.path().filename() == "lost+found" ||
                                    fs::exists(entry.path() / "CACHEDIR.TAG", unreadable) ||
                                    fs::exists(entry.path() / kOutputMark, unreadable) ||
                                    is_stored_json(entry.path() / "manifest.json") ||
                                    is_stored_json(entry.path() / "export.json") ||
                                    is_stored_json(entry.path() / "sweep.json") ||
                                    is_stored_json(entry.path() / "nightly.json"));
  }

  std::set<fs::path> excluded_;
  std::set<fs::path> entered_;
  std::set<fs::path> found_;
  std::set<fs::path> dangling_;
};

// The folder may hold other Arrow files, which are caches.
std::vector<fs::path> files_of_saved_dataset(const fs::path& folder) {
  std::vector<fs::path> files;
  try {
    const nlohmann::json state = parse_json(read_file(folder / "state.json"));
    for (const nlohmann::json& file : state.at("_data_files"))
      files.push_back(folder / file.at("filename").get<std::string>());
  } catch (const std::exception&) {
    throw std::invalid_argument((folder / "state.json").string() +
                                ": does not list the dataset's files; call save_to_disk again");
  }
  for (const fs::path& file : files) {
    if (!fs::exists(file))
      throw std::invalid_argument(file.string() + ": is missing; call save_to_disk again");
  }
  return files;
}

}  // namespace

bool names_packed_files(const fs::path& pattern) {
  const std::string extension = lower_extension(pattern);
  return is_named_as_archive(pattern) || extension == "xz" || extension == "bz2" ||
         extension == "arrow";
}

SearchResult search_files(const fs::path& pattern, const std::vector<fs::path>& excluded) {
  const fs::path absolute = fs::absolute(pattern);
  std::error_code unreadable;  // searching reports it
  if (fs::exists(absolute / "state.json", unreadable) && fs::exists(absolute / "dataset_info.json"))
    return {files_of_saved_dataset(absolute), {}, true};
  std::vector<std::string> names;
  for (const fs::path& name : absolute.relative_path()) {
    if (!name.empty()) names.push_back(name);
  }
  Search search(excluded);
  search.match(absolute.root_path(), names);
  SearchResult result = search.result();
  result.is_explicit = !fs::is_directory(absolute, unreadable) &&
                       (fs::is_regular_file(absolute, unreadable) || names_packed_files(absolute));
  return result;
}

void create_output_folder(const fs::path& folder) {
  fs::create_directories(folder);
  if (fs::is_empty(folder)) write_atomically(folder / kOutputMark, "");
}

}  // namespace trainyard::data
