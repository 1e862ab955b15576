#include "pipeline/run/summary.h"

#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "pipeline/run/open_metrics.h"

namespace trainyard {

NLOHMANN_JSON_SERIALIZE_ENUM(Status, {{Status::kRunning, "running"},
                                      {Status::kFinished, "finished"},
                                      {Status::kInterrupted, "interrupted"},
                                      {Status::kFailed, "failed"},
                                      {Status::kDiverged, "diverged"},
                                      {Status::kPruned, "pruned"}})

namespace {

constexpr data::StoredFormat kSummaryFormat{"trainyard-summary", 1};

}  // namespace

std::string name_of(Status status) { return nlohmann::json(status); }

nlohmann::json Summary::json() const {
  nlohmann::json fields{
      {"status", status}, {"step", step}, {"metrics", metrics}, {"samples", samples}};
  if (!reason.empty()) fields["reason"] = reason;
  if (!evaluation.is_null()) fields["evaluation"] = evaluation;
  return fields;
}

void Summary::write(const std::filesystem::path& folder) const {
  nlohmann::json numbers = metrics;
  numbers["step"] = step;
  data::write_atomically(folder / "metrics.txt", open_metrics({{.values = numbers}}));
  data::write_stored_json(folder / "summary.json", kSummaryFormat, json());
}

std::optional<Summary> Summary::read(const std::filesystem::path& folder) {
  try {
    nlohmann::json fields =
        data::read_stored_json_if_intact(folder / "summary.json", kSummaryFormat);
    return Summary{.status = fields.at("status"),
                   .step = fields.at("step"),
                   .reason = fields.value("reason", ""),
                   .metrics = fields.at("metrics").get<nlohmann::json::object_t>(),
                   .samples = fields.at("samples").get<nlohmann::json::array_t>(),
                   .evaluation = fields["evaluation"]};
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace trainyard
