#pragma once

#include <filesystem>

#include "pipeline/config/setting.h"

namespace trainyard::report {

// What a run folder says, at any point of the run's life.
struct RunResult {
  std::string name;
  std::filesystem::path folder;
  std::filesystem::path config_file;  // which repeats it
  std::string status = "pending";     // for a trial that has not started
  std::string reason;
  bool evaluated = false;
  bool is_damaged = false;  // its folder cannot be read, and `reason` says why
  std::int64_t step = 0;
  Json metrics = Json::object();
  Json samples = Json::array();
  Json settings = Json::object();  // by key
  Json identity = Json::object();
  std::string tokenizer;          // a hash
  std::string validation_tokens;  // likewise
  bool is_evaluation = false;     // of a model from elsewhere, so it has no settings

  Json swept;              // null outside a sweep
  std::size_t number = 0;  // in the order of its sweep, from 1
  std::string group;       // the same for runs that differ by their seed alone

  [[nodiscard]] bool is_finished() const { return status == "finished"; }
};

// A folder that is missing or damaged gives a result that says so.
RunResult read_run(const std::filesystem::path& folder);
// The same without the settings, which take most of the time.
RunResult read_progress(const std::filesystem::path& folder);
RunResult read_evaluation(const std::filesystem::path& folder);

}  // namespace trainyard::report
