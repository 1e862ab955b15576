#include "pipeline/nightly/baseline.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "data/storage/stored_json.h"
#include "pipeline/config/sources.h"
#include "pipeline/report/ranking.h"

namespace trainyard::nightly {
namespace {

constexpr data::StoredFormat kBaselineFormat{"trainyard-baseline", 1, /*is_editable=*/true};

}  // namespace

BaselineFile::BaselineFile(std::filesystem::path file, bool accepting) : file_(std::move(file)) {
  if (!std::filesystem::exists(file_)) return;
  try {
    Json models = data::read_stored_json(file_, kBaselineFormat)["models"];
    if (!models.is_object() || !std::ranges::all_of(models, [](const Json& one) {
          return Record::parse(one).has_value();
        }))
      throw data::DamagedFile("");
    models_ = std::move(models);
  } catch (const data::DamagedFile&) {
    if (accepting && std::filesystem::is_regular_file(file_)) {
      is_damaged_ = true;
      return;
    }
    throw std::invalid_argument(
        shown(file_) +
        ": is damaged, or is no baseline; restore it, or make tonight the baseline with --accept");
  }
}

std::optional<Accepted> BaselineFile::of(const std::string& model) const {
  const Json fields = models_.value(model, Json());
  std::optional<Record> record = Record::parse(fields);
  if (!record) return std::nullopt;
  return Accepted{std::move(*record), ItemResults::unpack(fields.value("items", Json::object()))};
}

void BaselineFile::accept(const Accepted& accepted) {
  Json& fields = models_[accepted.record.model] = accepted.record.json();
  fields["items"] = accepted.items.pack();
}

void BaselineFile::write() const {
  std::filesystem::create_directories(file_.parent_path());
  if (is_damaged_) {
    spdlog::warn("{} was no baseline; it is kept with .damaged after its name", shown(file_));
    std::filesystem::rename(file_, file_.string() + ".damaged");
  }
  data::write_stored_json(file_, kBaselineFormat, {{"models", models_}});
}

Baseline::Baseline(const NightlyFolder& folder, std::optional<Accepted> accepted,
                   std::vector<Record> earlier)
    : folder_(folder), accepted_(std::move(accepted)), passed_since_(std::move(earlier)) {
  std::erase_if(passed_since_, [&](const Record& record) {
    return !record.passed() || record.acceptance != acceptance();
  });
}

std::string Baseline::lack(const Record& tonight, const std::string& metric) const {
  if (!accepted_) return "there is no baseline";
  const Record& accepted = accepted_->record;
  if (!accepted.value_of(metric)) return "the baseline lacks this metric";
  const std::string difference = tonight.differs_from(accepted, metric);
  return difference.empty() ? ""
                            : fmt::format("the baseline of {} had {}", accepted.night, difference);
}

const Record& Baseline::best(const Record& tonight, const std::string& metric) const {
  const auto badness = [&](const Record& record) {
    return report::lower_is_better(metric, record.metrics.value(metric, Json()));
  };
  const Record* best = &accepted_.value().record;
  for (const Record& record : passed_since_) {
    if (tonight.differs_from(record, metric).empty() && badness(record) < badness(*best))
      best = &record;
  }
  return *best;
}

ItemResults Baseline::items_of(const Record& best) const {
  ItemResults stored = ItemResults::read(folder_.scores_of(best));
  if (!accepted_ || &best != &accepted_->record) return stored;
  ItemResults items = accepted_->items;
  items.take_outputs_of(std::move(stored));
  return items;
}

}  // namespace trainyard::nightly
