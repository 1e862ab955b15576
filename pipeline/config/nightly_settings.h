#pragma once

#include "pipeline/config/open_table.h"
#include "pipeline/config/settings.h"

namespace trainyard {

// One table [[nightly.gates]].
struct Gate {
  std::string metric;
  std::optional<double> min;
  std::optional<double> max;
  std::optional<double> max_regression;
  std::vector<std::string> models;  // empty for all
};

// clang-format off
struct NightlySettings {
  // Both refuse a table that is no gate, and check() also an unknown zone or an awkward name.
  [[nodiscard]] std::vector<Gate> parsed_gates() const;
  void check() const;

  SettingList& all;
  Path dir{all, "nightly.dir", kNightly, types::path(), nullptr,
      "The folder of the history. By default the run folder's name with -nightly."};
  Text mirror{all, "nightly.mirror", kNightly, types::s3_url(), nullptr,
      "Where a copy of that folder is kept. By default run.mirror with -nightly."};
  Path baseline{all, "nightly.baseline", kNightly, types::path(), nullptr,
      "A file to commit, which only --accept writes. By default baseline.json in the folder."};
  Setting<Json> gates{all, "nightly.gates", kNightly,
      types::list("a list of tables, written [[nightly.gates]]", &Json::is_object), nullptr,
      "Each has a metric; min, max or max_regression; and optionally the models that it is for."};
  Setting<bool> ratchet{all, "nightly.ratchet", kNightly, types::boolean(), true,
      "Whether a better night raises the baseline. With false, it stays at the accepted night."};
  Number significance{all, "nightly.significance", kNightly, types::fraction(), 0.05,
      "A task's regression counts only if the paired test's p is at most this. 1 turns the test off."};
  Whole keep{all, "nightly.keep", kNightly, types::whole(1), 3,
      "For how many nights the runs that nightly has trained stay."};
  Text webhook{all, "nightly.webhook", kNightly, types::url(), nullptr,
      "Gets a POST when a night fails. The variable TRAINYARD_WEBHOOK overrides it."};
  Setting<CronSchedule> schedule{all, "nightly.schedule", kNightly, types::cron(), "0 2 * * *",
      "When the files from deploy run it."};
  Text time_zone{all, "nightly.time_zone", kNightly,
      types::matching("a zone such as \"Europe/Berlin\"", R"([A-Za-z][\w+-]*(/[\w+-]+)*)"), nullptr,
      "Of that schedule. By default the scheduler's."};
  OpenTable<std::filesystem::path> models{all, "nightly.models", kNightly, types::model(),
      "A MODEL, or a TOML config to train afresh each night. Without any, this config's sweep or run."};
};
// clang-format on

}  // namespace trainyard
