#include "pipeline/run/sweep_folder.h"

#include <algorithm>

#include "data/storage/stored_json.h"
#include "pipeline/config/sources.h"
#include "pipeline/run/run_folder.h"

namespace trainyard {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ListedTrial, id, group, swept)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialNotes, failure, threads, rungs)

namespace {

namespace fs = std::filesystem;

constexpr data::StoredFormat kSweepFormat{"trainyard-sweep", 1};
constexpr data::StoredFormat kTrialsFormat{"trainyard-trials", 1};
constexpr data::StoredFormat kNotesFormat{"trainyard-trial-notes", 1};

[[noreturn]] void refuse_damaged(const fs::path& file) {
  throw std::invalid_argument(shown(file) + ": is damaged; `trainyard sweep` writes it again");
}

template <class Value>
Value read_field(const fs::path& file, data::StoredFormat format, const char* field) {
  try {
    return data::read_stored_json(file, format).at(field).get<Value>();
  } catch (const data::DamagedFile&) {
    refuse_damaged(file);
  } catch (const nlohmann::json::exception&) {
    refuse_damaged(file);
  }
}

}  // namespace

bool SweepFolder::holds_sweep() const {
  return fs::exists(path_ / "sweep.json") ||
         (fs::exists(path_ / "trials.json") && fs::exists(path_ / "launches"));
}

void SweepFolder::check() const {
  if (!is_unused(path_) && !holds_sweep()) {
    throw std::invalid_argument(
        shown(path_) +
        ": exists and is no sweep's folder; choose another with --name or sweep.dir");
  }
  data::read_stored_json_if_intact(path_ / "sweep.json", kSweepFormat);  // refuses a later version
}

void SweepFolder::write_index(const std::string& metric,
                              const std::vector<ListedTrial>& trials) const {
  fs::create_directories(path_);
  data::write_stored_json(path_ / "sweep.json", kSweepFormat, {{"metric", metric}});
  data::write_stored_json(path_ / "trials.json", kTrialsFormat, {{"trials", trials}});
  fs::create_directories(path_ / "launches");
}

std::string SweepFolder::read_metric() const {
  return read_field<std::string>(path_ / "sweep.json", kSweepFormat, "metric");
}

std::vector<ListedTrial> SweepFolder::read_trials() const {
  auto trials =
      read_field<std::vector<ListedTrial>>(path_ / "trials.json", kTrialsFormat, "trials");
  const auto is_sound = [](const ListedTrial& trial) {
    return trial.swept.is_object() &&
           std::ranges::all_of(trial.id, [](unsigned char c) { return std::isalnum(c) != 0; });
  };
  if (!std::ranges::all_of(trials, is_sound)) refuse_damaged(path_ / "trials.json");
  return trials;
}

TrialNotes SweepFolder::read_notes(const std::string& id) const {
  try {
    auto notes =
        data::read_stored_json_if_intact(beside(id, ".json"), kNotesFormat).get<TrialNotes>();
    return notes.rungs.is_object() ? notes : TrialNotes{};
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

void SweepFolder::write_notes(const std::string& id, const TrialNotes& notes) const {
  data::write_stored_json(beside(id, ".json"), kNotesFormat, notes);
}

}  // namespace trainyard
