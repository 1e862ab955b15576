#include "pipeline/nightly/record.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "pipeline/report/ranking.h"

namespace trainyard::nightly {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Check, metric, rule, limit, passed, message, p)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Record, night, time, model, source, step, weights, tokenizer,
                                   data, scores, error, metrics, acceptance, accepted, baseline,
                                   checks)

bool Record::passed() const {
  return !checks.empty() && std::ranges::all_of(checks, &Check::passed);
}

std::optional<double> Record::value_of(const std::string& metric) const {
  const Json value = metrics.value(metric, Json());
  if (!value.is_number() || !std::isfinite(value.get<double>())) return std::nullopt;
  return value.get<double>();
}

std::string Record::differs_from(const Record& other, const std::string& metric) const {
  const auto scored = [group = group_of(metric)](const Record& record) {
    return record.data.contains(group) ? record.data.at(group) : "";
  };
  if (scored(*this) != scored(other)) return "other evaluation data";
  if (report::depends_on_tokenizer(metric) && tokenizer != other.tokenizer)
    return "another tokenizer, which only bits_per_byte and accuracies do not depend on";
  return "";
}

Json Record::json() const {
  Json fields = *this;
  fields["status"] = passed() ? "passed" : "failed";
  return fields;
}

std::optional<Record> Record::parse(const Json& fields) {
  try {
    auto record = fields.get<Record>();
    const bool names_a_folder =
        std::ranges::all_of(record.scores, [](unsigned char c) { return std::isxdigit(c) != 0; });
    if (!record.metrics.is_object() || !names_a_folder) return std::nullopt;
    return record;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

std::string group_of(const std::string& metric) { return metric.substr(0, metric.rfind('.')); }

std::string measure_of(const std::string& metric) { return metric.substr(metric.rfind('.') + 1); }

bool is_score(const std::string& metric) {
  std::set<std::string> measures{"loss", "perplexity", "word_perplexity", "bits_per_byte"};
  measures.insert(kItemScores.begin(), kItemScores.end());
  return group_of(metric) != "train" && measures.contains(measure_of(metric));
}

}  // namespace trainyard::nightly
