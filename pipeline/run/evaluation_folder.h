#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "data/storage/stored_json.h"
#include "pipeline/run/run_folder.h"

// What `evaluate --model` writes: a manifest and a summary, under the names that a run has.
namespace trainyard {

constexpr data::StoredFormat kEvaluationFormat{"trainyard-evaluation", 1};

inline nlohmann::json read_evaluation_manifest(const std::filesystem::path& folder) {
  return data::read_stored_json(folder / kManifestFile, kEvaluationFormat);
}

// A run also has its config and its tokenizer.
inline bool is_run(const std::filesystem::path& folder) {
  const RunFolder run(folder);
  return run.holds_run() && std::filesystem::exists(run.config_file());
}

inline bool is_evaluation(const std::filesystem::path& folder) {
  return RunFolder(folder).holds_run() && !is_run(folder) &&
         !std::filesystem::exists(RunFolder(folder).tokenizer()) &&
         data::is_stored_json(folder / kManifestFile);
}

}  // namespace trainyard
