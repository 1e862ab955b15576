#include "pipeline/inventory/listing.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "data/text/plural.h"
#include "pipeline/config/sources.h"
#include "pipeline/nightly/history.h"
#include "pipeline/nightly/nightly_folder.h"
#include "pipeline/report/ranking.h"
#include "pipeline/report/table.h"
#include "pipeline/run/console.h"
#include "pipeline/run/run_folder.h"
#include "pipeline/run/sweep_folder.h"

namespace trainyard::inventory {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMainMetric = "validation.bits_per_byte";
constexpr const char* kDpoMetric = "validation.reward_accuracy";

Json host_of(const Manifest& manifest) {
  return manifest.latest_start.is_object() ? manifest.latest_start.value("host", Json()) : Json();
}

// A run that is being prepared or scored is at work too, whatever its summary says.
Json describe_run(const fs::path& folder) {
  const RunFolder run(folder);
  const report::RunResult result = report::read_progress(folder);
  const Manifest manifest = run.read_manifest().value();
  const bool is_running = run.is_in_use();
  const char* metric = result.metrics.contains(kDpoMetric) ? kDpoMetric : kMainMetric;
  return {{"status", is_running ? "running" : result.status},
          {"host", is_running ? host_of(manifest) : Json()},
          {"done", result.step},
          {"total", manifest.total_steps > 0 ? Json(manifest.total_steps)
                    : result.is_finished()   ? Json(result.step)
                                             : manifest.identity.value("train.steps", Json())},
          {"metric", metric},
          {"score", result.metrics.value(metric, Json())}};
}

Json describe_sweep(const fs::path& folder) {
  const SweepFolder sweep(folder);
  const report::Ranking ranking(report::gather({folder}, report::Detail::kProgress));
  const auto count = [&](const char* status) {
    return std::ranges::count(ranking.runs, status, &report::RunResult::status);
  };
  const std::int64_t done = count("finished") + count("diverged") + count("pruned");
  const std::int64_t total = std::max(std::ssize(ranking.runs), sweep.read_facts().planned);
  Json fields{{"status", done == total                     ? "finished"
                         : done + count("failed") == total ? "failed"
                                                           : "interrupted"},
              {"done", done},
              {"total", total},
              {"metric", ranking.metric},
              {"score", ranking.groups.empty() ? Json() : Json(ranking.groups[0].mean)}};
  for (const report::RunResult& trial : ranking.runs) {
    if (!data::FileLock::is_taken(sweep.lock_file(trial.name))) continue;
    fields["status"] = "running";
    if (const RunFolder run(trial.folder); run.is_in_use() && run.holds_run())
      fields["host"] = host_of(run.read_manifest().value());
  }
  return fields;
}

Json describe_nightly(const fs::path& path) {
  const nightly::NightlyFolder folder(path);
  const nightly::History history(folder.history());
  const std::vector<nightly::Record> latest = history.latest();
  std::set<std::string> nights;
  for (const nightly::Record& record : history.records()) nights.insert(record.night);
  const nightly::Notes notes = folder.read_notes();
  Json fields{
      {"status", std::ranges::all_of(latest, &nightly::Record::passed) ? "passed" : "failed"},
      {"done", nights.size()}};
  if (latest.empty() || !notes.unfinished_night.empty()) fields["status"] = "interrupted";
  if (folder.is_in_use()) fields.update({{"status", "running"}, {"host", notes.host}});
  if (latest.empty()) return fields;
  const std::vector<nightly::Check>& checks = latest[0].checks;
  const std::string metric =
      checks.size() > 1 ? checks[1].metric : kMainMetric;  // the first gate's
  fields.update({{"metric", metric}, {"score", latest[0].metrics.value(metric, Json())}});
  return fields;
}

// Since the last change of a file directly in it, or of a trial's log.
std::int64_t seconds_since_change(const fs::path& folder) {
  std::error_code gone;
  fs::file_time_type newest = fs::file_time_type::min();
  for (const fs::path& place : {folder, folder / "launches"}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(place, gone)) {
      const std::string extension = entry.path().extension();
      if (extension.starts_with(".json") || extension == ".log")
        newest = std::max(newest, entry.last_write_time(gone));
    }
  }
  if (newest == fs::file_time_type::min()) return 0;
  return std::max<std::int64_t>(
      0, (fs::file_time_type::clock::now() - newest) / std::chrono::seconds(1));
}

Json describe(const Item& item) {
  const bool is_run = item.kind == Kind::kRun;
  const bool is_sweep = item.kind == Kind::kSweep;
  Json fields{{"dir", item.path},
              {"kind", is_run     ? "run"
                       : is_sweep ? "sweep"
                                  : "nightly"},
              {"age_seconds", seconds_since_change(item.path)},
              {"bytes", bytes_in(item.path)}};
  for (const char* name : {"host", "done", "total", "metric", "score"}) fields[name] = nullptr;
  try {
    fields.update((is_run     ? describe_run
                   : is_sweep ? describe_sweep
                              : describe_nightly)(item.path));
  } catch (const std::exception& error) {
    spdlog::warn("{}", error.what());
    fields["status"] = "damaged";
  }
  return fields;
}

std::string age_as_text(std::int64_t seconds) {
  if (seconds < 60) return "now";
  if (seconds < 3600) return fmt::format("{}m", seconds / 60);
  return seconds < 172'800 ? fmt::format("{}h", seconds / 3600)
                           : fmt::format("{}d", seconds / 86'400);
}

std::string progress_as_text(const Json& run) {
  if (run["done"].is_null()) return "";
  if (run["kind"] == "nightly") return data::counted(run["done"].get<std::int64_t>(), "night");
  return fmt::format("{}/{}{}", run["done"].dump(),
                     run["total"].is_null() ? "?" : run["total"].dump(),
                     run["kind"] == "sweep" ? " trials" : "");
}

std::string score_as_text(const Json& run) {
  if (!run["score"].is_number()) return "";
  const std::string measure = nightly::measure_of(run["metric"]);
  return report::cell_text(run["score"]) + " " + (measure == "bits_per_byte" ? "bpb" : measure);
}

}  // namespace

Json list_runs(const fs::path& top) {
  std::vector<Json> runs;
  for (const Item& item : find_items(top)) {
    if (!item.is_nested &&
        (item.kind == Kind::kRun || item.kind == Kind::kSweep || item.kind == Kind::kNightly))
      runs.push_back(describe(item));
  }
  std::ranges::stable_sort(runs, std::greater(),
                           [](const Json& run) { return run["age_seconds"].get<std::int64_t>(); });
  return runs;
}

std::string listing_as_text(const Json& runs) {
  report::Table table{{"folder", "state", "progress", "score", "age", "size"}};
  for (const Json& run : runs) {
    const std::string host = run["host"].is_string() ? run["host"].get<std::string>() : "";
    table.rows.push_back(
        {shown(run["dir"].get<std::string>()),
         host.empty() ? run["status"] : Json("running on " + host.substr(0, host.find('.'))),
         progress_as_text(run), score_as_text(run), age_as_text(run["age_seconds"]),
         byte_size(run["bytes"])});
  }
  return table.as_text();
}

}  // namespace trainyard::inventory
