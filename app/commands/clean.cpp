#include <fmt/format.h>

#include "app/commands.h"
#include "pipeline/config/sources.h"
#include "pipeline/inventory/cleaning.h"
#include "pipeline/report/table.h"
#include "pipeline/run/console.h"

namespace trainyard::app {
namespace {

struct CleanFlags {
  std::string folder = ".";
  bool yes = false;
  bool old = false;

  void declare(CLI::App& parser) {
    parser.add_option("DIR", folder,
                      "Where to look, at any depth; by default the working directory");
    parser.add_flag("--yes", yes, "Delete it; without this, only list it");
    parser.add_flag("--old", old, "Also the .old-N folders that --restart has moved aside");
  }
};

Outcome describe(const inventory::CleaningPlan& plan, bool has_deleted) {
  Json document{{"deleted", has_deleted}, {"items", Json::array()}, {"kept", Json::array()}};
  report::Table table{{"path", "what", "size"}};
  std::int64_t bytes = 0;
  bool has_checkpoint = false;
  for (const inventory::Disposable& one : plan.disposable) {
    document["items"].push_back({{"path", one.path}, {"what", one.what}, {"bytes", one.bytes}});
    table.rows.push_back({shown(one.path), one.what, byte_size(one.bytes)});
    bytes += one.bytes;
    has_checkpoint |= one.what == std::string_view("checkpoint");
  }
  document["bytes"] = bytes;
  std::string text = table.rows.empty() ? "" : table.as_text() + "\n";
  for (const auto& [path, reason] : plan.kept) {
    document["kept"].push_back({{"path", path}, {"reason", reason}});
    text += without_controls(fmt::format("{} stays, since {}.", shown(path), reason)) + "\n";
  }
  if (has_checkpoint) {
    text +=
        "A run keeps its final model, but train.from needs a checkpoint. Without one, a run cannot "
        "be continued with its optimizer's state.\n";
  }
  text += table.rows.empty() ? "There is nothing to free.\n"
          : has_deleted
              ? fmt::format("Freed {}.\n", byte_size(bytes))
              : fmt::format("Pass --yes to delete these, and free {}.\n", byte_size(bytes));
  return {document, text};
}

Outcome execute_clean(const CleanFlags& flags, const CommonFlags& common) {
  inventory::CleaningPlan plan = inventory::plan_cleaning(
      resolve_path(std::filesystem::current_path(), flags.folder), flags.old);
  const bool deletes = flags.yes && !common.dry_run;
  if (deletes) {
    for (inventory::Disposable& one : std::exchange(plan.disposable, {})) {
      if (one.remove()) {
        plan.disposable.push_back(std::move(one));
      } else {
        plan.kept.push_back({one.path, "it is in use"});
      }
    }
  }
  return describe(plan, deletes);
}

}  // namespace

Command clean_command() {
  return make_command("clean",
                      "Free disk space: finished runs' checkpoints, and unused cache entries",
                      "runs --yes", execute_clean);
}

}  // namespace trainyard::app
