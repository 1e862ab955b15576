#include "pipeline/run/sweep_folder.h"

#include <algorithm>

#include "data/storage/stored_json.h"
#include "pipeline/config/sources.h"
#include "pipeline/run/run_folder.h"

namespace trainyard {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SweepFacts, metric, edges, planned)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ListedTrial, id, group, swept)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Proposal, point, group)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialNotes, failure, threads, rungs)

namespace {

namespace fs = std::filesystem;

constexpr data::StoredFormat kSweepFormat{"trainyard-sweep", 1};
constexpr data::StoredFormat kTrialsFormat{"trainyard-trials", 1};
constexpr data::StoredFormat kProposalsFormat{"trainyard-proposals", 1};
constexpr data::StoredFormat kNotesFormat{"trainyard-trial-notes", 1};

[[noreturn]] void refuse_damaged(const fs::path& file) {
  throw std::invalid_argument(shown(file) + ": is damaged; `trainyard sweep` writes it again");
}

template <class Value>
Value read_part(const fs::path& file, data::StoredFormat format, const char* pointer) {
  try {
    return data::read_stored_json(file, format)
        .at(nlohmann::json::json_pointer(pointer))
        .get<Value>();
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

void SweepFolder::write_index(const SweepFacts& facts,
                              const std::vector<ListedTrial>& trials) const {
  fs::create_directories(path_);
  data::write_stored_json(path_ / "sweep.json", kSweepFormat, facts);
  data::write_stored_json(path_ / "trials.json", kTrialsFormat, {{"trials", trials}});
  fs::create_directories(path_ / "launches");
}

SweepFacts SweepFolder::read_facts() const {
  auto facts = read_part<SweepFacts>(path_ / "sweep.json", kSweepFormat, "");
  if (facts.metric.empty()) refuse_damaged(path_ / "sweep.json");
  return facts;
}

std::vector<Proposal> SweepFolder::read_proposals() const {
  const fs::path file = path_ / kProposalsFile;
  if (!fs::exists(file)) return {};
  try {
    return data::read_stored_json(file, kProposalsFormat).at("proposals");
  } catch (const data::DamagedFile& damage) {
    throw data::DamagedFile(damage.cause(), "restore it, or delete it to start the search over");
  }
}

void SweepFolder::write_proposals(const std::vector<Proposal>& proposals) const {
  data::write_stored_json(path_ / kProposalsFile, kProposalsFormat, {{"proposals", proposals}});
}

std::vector<ListedTrial> SweepFolder::read_trials() const {
  auto trials =
      read_part<std::vector<ListedTrial>>(path_ / "trials.json", kTrialsFormat, "/trials");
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
