#include "pipeline/report/run_result.h"

#include "data/storage/content_hash.h"
#include "data/tokenizer/codec.h"
#include "pipeline/config/sources.h"
#include "pipeline/run/evaluation_folder.h"
#include "pipeline/run/metrics_log.h"
#include "pipeline/run/run_folder.h"
#include "pipeline/run/summary.h"

namespace trainyard::report {
namespace {

void add_progress(const RunFolder& run, RunResult& result) {
  const std::optional<Summary> stored = Summary::read(run.path());
  const Summary summary = stored.value_or(Summary{});
  result.status = name_of(summary.status);
  result.reason = summary.reason;
  result.step = summary.step;
  result.evaluated = !summary.evaluation.is_null();
  result.metrics = summary.metrics;
  result.samples = summary.samples;
  if (summary.status == Status::kRunning && !run.is_in_use()) {
    result.status = name_of(Status::kInterrupted);
    result.reason = stored ? "it was killed" : "its summary.json is missing or damaged";
  }
  if (result.metrics.contains("validation.loss")) return;
  for (const Json& line : read_metrics(run.path(), 1U << 16U)) {
    for (const auto& [name, value] : line.items()) {
      if (name == "step") result.step = value;
      const bool is_latest = summary.metrics.empty() && name != "step" && name != "train.lr" &&
                             name != "train.grad_norm";
      if (is_latest || name.starts_with("validation.")) result.metrics[name] = value;
    }
  }
}

void add_settings(const RunFolder& run, RunResult& result) {
  const Manifest manifest = run.read_manifest().value();
  result.identity = manifest.identity;
  if (manifest.token_hashes.is_object())
    result.validation_tokens = manifest.token_hashes.value("validation", "");
  Json without_seed = result.identity;
  without_seed.erase("run.seed");
  result.group = without_seed.dump() + manifest.launch.dump();
  const std::filesystem::path tokenizer = run.tokenizer() / data::kTokenizerJsonFile;
  if (std::filesystem::exists(tokenizer)) result.tokenizer = data::hash_file(tokenizer);
  if (!std::filesystem::exists(run.config_file())) return;
  const std::vector<Source> sources = read_config_file(run.config_file());
  for (const Assignment& assignment : sources.back().assignments)
    result.settings[assignment.key] = assignment.value;
}

void add_scored_tokens(const RunFolder& evaluation, RunResult& result) {
  result.validation_tokens = read_evaluation_manifest(evaluation.path()).value("token_hash", "");
}

void add_unless_damaged(void (*add)(const RunFolder&, RunResult&), RunResult& result) {
  const RunFolder run(result.folder);
  try {
    if (run.holds_run() && !result.is_damaged) add(run, result);
  } catch (const std::invalid_argument& error) {
    result.status = name_of(Status::kFailed);
    result.reason = error.what();
    result.is_damaged = true;
  }
}

}  // namespace

RunResult read_progress(const std::filesystem::path& folder) {
  const RunFolder run(folder);
  RunResult result{.name = folder.filename(),
                   .folder = folder,
                   .config_file = run.config_file(),
                   .group = folder};
  add_unless_damaged(add_progress, result);
  return result;
}

RunResult read_run(const std::filesystem::path& folder) {
  RunResult result = read_progress(folder);
  add_unless_damaged(add_settings, result);
  return result;
}

RunResult read_evaluation(const std::filesystem::path& folder) {
  RunResult result = read_progress(folder);
  result.is_evaluation = true;
  add_unless_damaged(add_scored_tokens, result);
  return result;
}

}  // namespace trainyard::report
