#include "pipeline/run/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/storage/files.h"
#include "data/storage/stored_json.h"

namespace trainyard {

NLOHMANN_JSON_SERIALIZE_ENUM(Status, {{Status::kRunning, "running"},
                                      {Status::kFinished, "finished"},
                                      {Status::kInterrupted, "interrupted"},
                                      {Status::kFailed, "failed"},
                                      {Status::kDiverged, "diverged"}})

namespace {

constexpr data::StoredFormat kFormat{"trainyard-summary", 1};

std::string open_metrics_number(const nlohmann::json& value) {
  if (!value.is_number() || std::isnan(value.get<double>())) return "NaN";
  if (std::isinf(value.get<double>())) return value > 0 ? "+Inf" : "-Inf";
  return value.dump();
}

std::string open_metrics(const Summary& summary) {
  nlohmann::json all = summary.metrics;
  all["step"] = summary.step;
  std::string text;
  for (const auto& [key, value] : all.items()) {
    std::string name = "trainyard_" + key;
    std::ranges::replace(name, '.', '_');
    text += fmt::format("# TYPE {0} gauge\n{0} {1}\n", name, open_metrics_number(value));
  }
  return text + "# EOF\n";
}

}  // namespace

nlohmann::json Summary::json() const {
  nlohmann::json fields{
      {"status", status}, {"step", step}, {"metrics", metrics}, {"samples", samples}};
  if (!reason.empty()) fields["reason"] = reason;
  if (!evaluation.is_null()) fields["evaluation"] = evaluation;
  return fields;
}

void Summary::write(const std::filesystem::path& folder) const {
  data::write_atomically(folder / "metrics.txt", open_metrics(*this));
  data::write_stored_json(folder / "summary.json", kFormat, json());
}

std::optional<Summary> Summary::read(const std::filesystem::path& folder) {
  try {
    nlohmann::json fields = data::read_stored_json(folder / "summary.json", kFormat);
    return Summary{.status = fields.at("status"),
                   .step = fields.at("step"),
                   .reason = fields.value("reason", ""),
                   .metrics = fields.at("metrics").get<nlohmann::json::object_t>(),
                   .samples = fields.at("samples").get<nlohmann::json::array_t>(),
                   .evaluation = fields["evaluation"]};
  } catch (const data::DamagedFile&) {
    return std::nullopt;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace trainyard
