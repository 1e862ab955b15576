#include "pipeline/nightly/nightly_folder.h"

#include <spdlog/spdlog.h>

#include "data/storage/stored_json.h"
#include "pipeline/config/sources.h"
#include "pipeline/run/run_folder.h"

namespace trainyard::nightly {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Notes, unfinished_night, unfinished_since, reported,
                                                host)

namespace {

namespace fs = std::filesystem;

constexpr data::StoredFormat kNightlyFormat{"trainyard-nightly", 1};
constexpr data::StoredFormat kFlipsFormat{"trainyard-flips", 1};

template <class Value>
Value read_or(const fs::path& file, data::StoredFormat format, const char* field, Value fallback) {
  try {
    return data::read_stored_json_if_intact(file, format).at(field).get<Value>();
  } catch (const Json::exception&) {
    return fallback;
  }
}

void remove_all_but(const fs::path& parent, const std::set<std::string>& kept) {
  std::error_code missing;
  const fs::directory_iterator entries(parent, missing);
  for (const fs::path& entry : std::vector<fs::path>(begin(entries), end(entries))) {
    if (fs::is_directory(entry) && !kept.contains(entry.filename())) data::remove_atomically(entry);
  }
}

}  // namespace

bool NightlyFolder::holds_nightly() const {
  return fs::exists(path_ / "nightly.json") || fs::exists(history());
}

void NightlyFolder::check() const {
  // Old nights are removed from runs/, so that must be ours.
  const bool is_ours = fs::exists(path_ / "nightly.json");
  const bool is_restored = (holds_nightly() || fs::exists(baseline())) &&
                           !fs::exists(path_ / "runs") && !fs::exists(path_ / "scores");
  if (!is_ours && !is_restored && !is_unused(path_)) {
    throw std::invalid_argument(
        shown(path_) + ": exists and is no nightly folder; choose another with nightly.dir");
  }
  static_cast<void>(read_notes());
}

void NightlyFolder::lock() {
  if (std::error_code failure; !fs::create_directories(path_, failure) && failure) {
    throw std::invalid_argument(fmt::format(
        "{}: cannot be created ({}); choose another nightly.dir", shown(path_), failure.message()));
  }
  if (!lock_.emplace(path_ / ".lock").try_lock()) {
    spdlog::info("nightly: another firing is using {}; waiting for it", shown(path_));
    lock_->lock();
  }
  data::remove_leftovers(path_);
}

Notes NightlyFolder::read_notes() const {
  return read_or(path_ / "nightly.json", kNightlyFormat, "notes", Notes());
}

void NightlyFolder::write_notes(const Notes& notes) const {
  data::write_stored_json(path_ / "nightly.json", kNightlyFormat, {{"notes", notes}});
}

Json NightlyFolder::read_flips(const Record& record) const {
  return read_or(scores_of(record) / "flips.json", kFlipsFormat, "flips", Json::array_t());
}

void NightlyFolder::write_flips(const Record& record, const Json& flips) const {
  data::write_stored_json(scores_of(record) / "flips.json", kFlipsFormat, {{"flips", flips}});
}

void NightlyFolder::keep_only(const std::set<std::string>& scores,
                              const std::set<std::string>& nights) const {
  remove_all_but(path_ / "scores", scores);
  remove_all_but(path_ / "runs", nights);
}

}  // namespace trainyard::nightly
