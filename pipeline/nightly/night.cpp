#include "pipeline/nightly/night.h"

#include <fmt/chrono.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <ranges>

#include "data/storage/content_hash.h"
#include "data/text/regex.h"
#include "pipeline/nightly/formats.h"
#include "pipeline/nightly/gates.h"
#include "pipeline/nightly/webhook.h"
#include "pipeline/report/ranking.h"
#include "pipeline/run/provenance.h"
#include "pipeline/run/stored_config.h"

namespace trainyard::nightly {
namespace {

std::string utc_now() {
  const auto now = std::chrono::system_clock::now();
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(now)),
                     now.time_since_epoch() / std::chrono::milliseconds(1) % 1000);
}

// Containers keep UTC, whatever zone their schedule is in.
std::string today(const Text& time_zone) {
  if (time_zone.has_value()) setenv("TZ", (*time_zone).c_str(), /*replace=*/1);
  tzset();
  return fmt::format("{:%F}", fmt::localtime(std::time(nullptr)));
}

void check_gates(const Config& config) {
  const NightlySettings& settings = config.nightly;
  if (settings.parsed_gates().empty())
    spdlog::warn("there is no [[nightly.gates]], so any model that can be scored passes");
  for (const Gate& gate : settings.parsed_gates()) {
    if (gate.max_regression >= 1) {
      spdlog::warn("{}: max_regression is a share, so this gate allows {:g}% worse; 0.02 allows 2%",
                   settings.gates.origin, 100 * gate.max_regression.value_or(0));
    }
    for (const std::string& model : gate.models) {
      if (!listed_models(config).contains(model))
        settings.gates.refuse(
            fmt::format("a gate is for {}, which is not in nightly.models", model));
    }
    const bool higher = report::higher_is_better(gate.metric);
    if (is_score(gate.metric) && !gate.max_regression && !(higher ? gate.min : gate.max)) {
      spdlog::warn(
          "{}: {} is better when {}, so this gate lets any worse model pass; did you mean {}?",
          settings.gates.origin, gate.metric, higher ? "higher" : "lower", higher ? "min" : "max");
    }
  }
}

// Configs with one name share their default run folder.
void warn_of_another_projects_run(const Config& config) {
  const RunFolder run(config.run_dir());
  if (!config.nightly.models.entries.empty() || config.run.dir.given() ||
      !config.data.train.has_value() || config.sweep.has_trials() || !run.holds_run())
    return;
  try {
    if (Config(read_stored_config(run)).data.train.value == config.data.train.value) return;
  } catch (const std::exception&) {  // its model may be whole all the same
    return;
  }
  spdlog::warn(
      "{} was trained on other files than this config's data.train; if it is another "
      "project's run, set run.dir",
      shown(run.path()));
}

void warn_of_lost_nights(const std::optional<Accepted>& accepted,
                         const std::vector<Record>& earlier) {
  if (!accepted ||
      std::ranges::count(earlier, accepted->record.acceptance, &Record::acceptance) > 0)
    return;
  spdlog::warn(
      "{}: the history has no night since {} was accepted, so any better one since then no longer "
      "counts",
      accepted->record.model, accepted->record.night);
}

void tell_what_is_given_up(const Record& judged) {
  for (const auto& [metric, best] : judged.baseline) {
    const double value = judged.value_of(metric).value_or(best);
    if (std::ranges::count(judged.checks, metric, &Check::metric) > 0 &&
        regression(metric, value, best) > 0)
      spdlog::warn("{}: accepting {} {:.5g} in place of the better {:.5g}", judged.model, metric,
                   value, best);
  }
}

Json flips_of(const Record& record, const ItemResults& items, const Baseline& baseline,
              const Config& config) {
  Json all = Json::array();
  for (const TaskSettings& settings : config.tasks) {
    const tasks::Task task(settings);
    for (const auto& [metric, value] : record.baseline) {
      if (group_of(metric) != task.name) continue;
      const Record& best = baseline.best(record, metric);
      Json flips = items.flips_since(baseline.items_of(best), metric, task);
      if (flips.is_null()) continue;
      flips["since"] = best.night;
      all.push_back(std::move(flips));
    }
  }
  return all;
}

}  // namespace

Night::Night(Invocation invocation, std::optional<std::string> name, bool accept)
    : invocation_(std::move(invocation)),
      settings_(invocation_.config.nightly),
      given_name_(std::move(name)),
      date_(today(settings_.time_zone)),
      accept_(accept),
      folder_(invocation_.config.nightly_dir()),
      copy_(invocation_.config) {
  const Config& config = invocation_.config;
  if (given_name_ && !data::Regex("[A-Za-z0-9][A-Za-z0-9_.-]{0,63}").matches(*given_name_))
    throw std::invalid_argument(
        "--night: must be up to 64 letters, digits, ., _ and -, as in 2026-01-31");
  check_gates(config);
  warn_of_another_projects_run(config);
  folder_.check();
  // Refused now, not after a night's work.
  const BaselineFile readable(baseline_file(), accept_);
  if (has_evaluation(config)) invocation_.data = evaluation_fingerprints(config);
  for (const auto& [model, source] : listed_models(config))
    entries_.emplace_back(invocation_, model, source);
}

std::filesystem::path Night::baseline_file() const {
  return settings_.baseline.value_or(folder_.baseline());
}

// A firing that was cut short before midnight goes on after it, unless it only repeated a night.
std::string Night::name(const Notes& notes, const History& history) const {
  constexpr std::int64_t kSecondsOfANight = std::int64_t{12} * 3600;
  if (given_name_) return *given_name_;
  const bool goes_on =
      !notes.unfinished_night.empty() &&
      std::time(nullptr) - notes.unfinished_since < kSecondsOfANight &&
      std::ranges::count(history.records(), notes.unfinished_night, &Record::night) == 0;
  return goes_on ? notes.unfinished_night : date_;
}

std::vector<Record> Night::examine_all(Notes& notes) {
  const auto note_the_time = [&] {
    notes.unfinished_since = std::time(nullptr);
    folder_.write_notes(notes);
  };
  std::vector<Record> records;
  try {
    for (Entry& entry : entries_) {
      note_the_time();
      records.push_back(entry.examine(folder_, notes.unfinished_night));
    }
  } catch (const Stopped&) {
    note_the_time();
    throw;
  }
  return records;
}

Json Night::describe_plan() const {
  check_metrics_can_exist(invocation_.config, /*knows_tasks=*/invocation_.data.has_value());
  Json plan{{"dir", folder_.path()},
            {"night", name(folder_.read_notes(), History(folder_.history()))},
            {"gates", settings_.parsed_gates().size()}};
  const BaselineFile accepted(baseline_file(), accept_);
  for (const Entry& entry : entries_) {
    const std::optional<Accepted> baseline = accepted.of(entry.name());
    plan["models"][entry.name()] = {{"plan", entry.describe_plan()},
                                    {"accepted", baseline ? baseline->record.night : "never"}};
  }
  return plan;
}

Baseline Night::baseline_of(const std::string& model, const History& history,
                            const BaselineFile& accepted) const {
  return {folder_, accepted.of(model),
          *settings_.ratchet ? history.records_of(model) : std::vector<Record>()};
}

void Night::conclude(Record& record, const Entry& entry, History& history,
                     BaselineFile& accepted) const {
  const std::optional<Record> repeated = history.take_repeated(record);
  const std::vector<Record> earlier = history.records_of(record.model);
  const ItemResults items = ItemResults::read(folder_.scores_of(record));
  const Baseline baseline = baseline_of(record.model, history, accepted);
  if (!repeated && !accept_ && *settings_.ratchet)
    warn_of_lost_nights(accepted.of(record.model), earlier);
  judge(record, items, baseline, settings_);
  record.accepted = repeated && repeated->accepted && repeated->acceptance == record.acceptance;
  if (!record.metrics.empty())
    folder_.write_flips(record, flips_of(record, items, baseline, entry.scoring_config()));

  if (accept_) {
    // Against itself it fails only what no baseline would fix.
    Record candidate = record;
    candidate.accepted = true;
    candidate.acceptance =
        data::hash_text(fmt::format("{} {}", record.scores, earlier.size())).substr(0, 16);
    judge(candidate, items, Baseline(folder_, Accepted{candidate, items}, {}), settings_);
    if (candidate.passed()) {
      tell_what_is_given_up(record);
      record = candidate;
      accepted.accept({record, items});
    } else {
      const Check& failed = *std::ranges::find(candidate.checks, false, &Check::passed);
      spdlog::warn(
          "{} is not accepted, since it would fail even with itself as the baseline: {}: {}",
          record.model, failed.metric, failed.message);
    }
  }
  history.add(record);
}

History Night::run() {
  folder_.lock();
  copy_.restore();
  History history(folder_.history());
  Notes notes = folder_.read_notes();
  notes.unfinished_night = name(notes, history);
  notes.host = host_name();
  std::vector<Record> records = examine_all(notes);

  BaselineFile accepted(baseline_file(), accept_);
  const std::string time = utc_now();
  for (std::size_t index = 0; index < records.size(); ++index) {
    records[index].time = time;
    conclude(records[index], entries_[index], history, accepted);
  }
  if (accept_ && std::ranges::any_of(records, &Record::accepted)) accepted.write();
  history.write();
  write_files(folder_, history, folder_.path());

  const std::string failure = data::hash_text(failure_message(folder_, records));
  if (std::ranges::all_of(records, &Record::passed)) {
    notes.reported.clear();
  } else if (notes.reported != failure && call_webhook(settings_, webhook_body(folder_, records))) {
    notes.reported = failure;
  }
  folder_.write_notes({.reported = notes.reported});
  remove_unneeded(history, accepted);
  return history;
}

// The next night needs the items of each metric's best, and the page needs tonight's.
void Night::remove_unneeded(const History& history, const BaselineFile& accepted) {
  const std::vector<Record> all = history.by_date();
  std::set<std::string> models;
  std::set<std::string> scores;
  std::set<std::string> nights;
  for (const Record& record : history.last_firing()) scores.insert(record.scores);
  for (const Record& record : all | std::views::reverse) {
    if (std::ssize(nights) < *settings_.keep) nights.insert(record.night);
    if (nights.contains(record.night)) scores.insert(record.scores);
    if (record.baseline.empty() || !models.insert(record.model).second) continue;
    const Baseline baseline = baseline_of(record.model, history, accepted);
    for (const auto& [metric, value] : record.baseline) {
      if (baseline.lack(record, metric).empty())
        scores.insert(baseline.best(record, metric).scores);
    }
  }
  folder_.keep_only(scores, nights);
  kept_nights_ = nights;
}

}  // namespace trainyard::nightly
