#pragma once

#include <map>
#include <set>

#include "pipeline/inventory/inventory.h"

namespace trainyard::inventory {

// What some items need outside their own folders.
class Needs {
 public:
  explicit Needs(const std::vector<Item>& items);

  // Why that folder or something in it is needed, as in "runs/b starts from it". Empty if it is
  // not.
  [[nodiscard]] std::string reason_for(const std::filesystem::path& folder) const;
  // By the hash of a stream's tokens, that of a tokenizer.json, or the id of a download.
  [[nodiscard]] bool has_cached(const std::string& hash) const { return cached_.contains(hash); }

 private:
  void add_run(const std::filesystem::path& folder);
  void add_adapter(const std::filesystem::path& folder, const std::filesystem::path& owner);
  void add_nightly(const std::filesystem::path& folder);
  void add(const std::filesystem::path& needed, const std::filesystem::path& user, const char* why);

  std::map<std::filesystem::path, std::string> reasons_;  // by real path
  std::set<std::string> cached_;
};

}  // namespace trainyard::inventory
