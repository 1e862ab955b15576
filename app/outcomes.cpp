#include "app/outcomes.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <iostream>

#include "data/storage/stored_json.h"
#include "pipeline/checkpoint/folders.h"
#include "pipeline/config/sources.h"
#include "pipeline/deploy/quoting.h"
#include "pipeline/report/table.h"
#include "pipeline/run/console.h"
#include "pipeline/run/run_folder.h"

namespace trainyard::app {
namespace {

using Rows = std::vector<std::pair<std::string, std::string>>;

std::string as_text(const Json& value) {
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    return text.starts_with('/') ? shown(text) : text;
  }
  return report::cell_text(value);
}

void add_rows(const Json& fields, const std::string& prefix, Rows& rows) {
  for (const auto& [name, value] : fields.items()) {
    if (value.is_object()) {
      add_rows(value, prefix + name + ".", rows);
    } else if (!value.is_null()) {
      rows.emplace_back(prefix + name, as_text(value));
    }
  }
}

std::string how_to_resume(const Summary& summary, const std::filesystem::path& folder) {
  if (!CheckpointFolders(RunFolder(folder).checkpoints()).newest())
    return "The same command starts again from the first step";
  return fmt::format(
      "To resume, run the same command without {}. `trainyard run {}` resumes too, but forgets "
      "hardware settings that were given as flags",
      summary.reason == kPausedReason ? "that setting" : "--restart",
      deploy::shell_word(shown(folder)));
}

}  // namespace

std::string as_table(const Json& fields) {
  Rows rows;
  add_rows(fields, "", rows);
  std::size_t width = 0;
  for (const auto& [name, value] : rows) width = std::max(width, name.size());
  std::string text;
  for (const auto& [name, value] : rows) text += fmt::format("{:{}}  {}\n", name, width, value);
  return text;
}

int print(const Outcome& outcome, bool json) {
  const bool as_json = json && !outcome.document.is_null();
  if (std::cout << (as_json ? data::to_json_text(outcome.document) : outcome.text) << std::flush) {
    return outcome.code;
  }
  spdlog::error("cannot write to stdout");
  return kFailed;
}

Outcome plain_outcome(const Json& fields) { return {fields, as_table(fields)}; }

Outcome failed_if(const std::optional<std::string>& error, Outcome outcome) {
  if (!error) return outcome;
  spdlog::error("{}", *error);
  outcome.document["error"] = *error;
  outcome.code = kFailed;
  return outcome;
}

Outcome plan_outcome(const Json& plan) {
  Json facts = plan;
  facts.erase("settings");
  facts.erase("stages");
  std::string text = as_table(facts);
  for (const char* stage : {"prepare", "train", "evaluate"}) {
    if (plan.contains("stages") && plan["stages"].contains(stage)) {
      text += fmt::format("\n{}: {}", stage, plan["stages"][stage].get<std::string>());
    }
  }
  return {plan, text + (plan.contains("stages") ? "\n" : "")};
}

Outcome summary_outcome(const Summary& summary, const std::filesystem::path& folder) {
  Outcome outcome{summary.json(), ""};
  outcome.document["dir"] = folder;
  outcome.text = fmt::format("\n{}{}\n\n{}", outcome.document["status"].get<std::string>(),
                             summary.step > 0 ? fmt::format(" at step {}", summary.step) : "",
                             as_table(summary.metrics));
  for (const Json& sample : summary.samples) {
    outcome.text += fmt::format(
        "\nSample:\n{}\n",
        without_controls(sample.value("prompt", "") + sample.value("text", ""), "\n\t"));
  }
  outcome.text += fmt::format("\nResults are in {}\n", shown(folder));

  if (summary.status == Status::kInterrupted) {
    spdlog::info("{}. {}", summary.reason, how_to_resume(summary, folder));
    outcome.code = kResumable;
  } else if (summary.status != Status::kFinished) {
    spdlog::error(
        "the run diverged: {}. Any checkpoints are from before that. Try a lower --lr or a "
        "longer warm-up, with --name or --restart",
        summary.reason);
    outcome.code = kFailed;
  }
  return outcome;
}

}  // namespace trainyard::app
