#include "data/corpus/file_search.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <span>
#include <stdexcept>
#include <string>

#include "data/storage/stored_json.h"

namespace trainyard::data {
namespace {

namespace fs = std::filesystem;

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

  [[nodiscard]] std::vector<fs::path> found() const { return {found_.begin(), found_.end()}; }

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
      if (matches && fs::exists(entry.path(), failure) && !is_passed_over(entry))
        match(entry.path(), rest);
    }
    entered_.erase(real);
  }

  [[nodiscard]] bool is_passed_over(const fs::directory_entry& entry) const {
    if (excluded_.contains(fs::canonical(entry.path()))) return true;
    std::error_code unreadable;  // entering the folder reports it
    return entry.is_directory() && (entry.path().filename() == "lost+found" ||
                                    fs::exists(entry.path() / "CACHEDIR.TAG", unreadable) ||
                                    is_stored_json(entry.path() / "manifest.json") ||
                                    is_stored_json(entry.path() / "sweep.json") ||
                                    is_stored_json(entry.path() / "nightly.json"));
  }

  std::set<fs::path> excluded_;
  std::set<fs::path> entered_;
  std::set<fs::path> found_;
};

}  // namespace

std::vector<fs::path> find_files(const fs::path& pattern, const std::vector<fs::path>& excluded) {
  const fs::path absolute = fs::absolute(pattern);
  std::vector<std::string> names;
  for (const fs::path& name : absolute.relative_path()) {
    if (!name.empty()) names.push_back(name);
  }
  Search search(excluded);
  search.match(absolute.root_path(), names);
  return search.found();
}

}  // namespace trainyard::data
