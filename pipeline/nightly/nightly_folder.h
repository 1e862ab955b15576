#pragma once

#include <set>

#include "data/storage/file_lock.h"
#include "pipeline/nightly/record.h"

namespace trainyard::nightly {

// What one firing leaves for the next.
struct Notes {
  std::string unfinished_night;
  std::int64_t unfinished_since = 0;  // in seconds since 1970
  std::string reported;               // a hash of the failure that the webhook last took
  std::string host;                   // of the unfinished night
};

class NightlyFolder {
 public:
  explicit NightlyFolder(std::filesystem::path path) : path_(std::move(path)) {}

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path history() const { return path_ / "history.jsonl"; }
  [[nodiscard]] std::filesystem::path baseline() const { return path_ / "baseline.json"; }
  [[nodiscard]] std::filesystem::path scores_of(const Record& record) const {
    return path_ / "scores" / record.scores;
  }
  [[nodiscard]] std::filesystem::path runs_of(const std::string& night) const {
    return path_ / "runs" / night;
  }

  [[nodiscard]] bool holds_nightly() const;
  // Refuses a place that holds anything else.
  void check() const;
  // Creates the folder, and waits until no other firing is using it.
  void lock();
  [[nodiscard]] bool is_in_use() const { return data::FileLock::is_taken(path_ / ".lock"); }

  // Blank if there are none, or they are damaged.
  [[nodiscard]] Notes read_notes() const;
  void write_notes(const Notes& notes) const;
  // The items that flipped against the baseline; an empty list if they are not known.
  [[nodiscard]] Json read_flips(const Record& record) const;
  void write_flips(const Record& record, const Json& flips) const;

  void keep_only(const std::set<std::string>& scores, const std::set<std::string>& nights) const;

 private:
  std::filesystem::path path_;
  std::optional<data::FileLock> lock_;
};

}  // namespace trainyard::nightly
