#include "pipeline/nightly/history.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <ctime>
#include <sstream>

#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "data/text/white_space.h"
#include "pipeline/config/sources.h"

namespace trainyard::nightly {
namespace {

constexpr data::StoredFormat kNightFormat{"trainyard-night", 1};

std::optional<Record> record_in(const std::string& line, const std::string& place) {
  try {
    return Record::parse(data::parse_stored_json(line, place, kNightFormat));
  } catch (const data::DamagedFile&) {
    return std::nullopt;
  }
}

// Empty for a name that is no date. So is one in the future of every time zone, or a typo would
// hide all later nights.
std::optional<std::time_t> date_of(const Record& record) {
  constexpr std::time_t kFurthestZone = std::time_t{14} * 3600;
  std::tm named{};
  std::tm judged{};
  const char* rest = strptime(record.night.c_str(), "%F", &named);
  strptime(record.time.c_str(), "%FT%T", &judged);
  if (rest == nullptr || *rest != '\0' || timegm(&named) > timegm(&judged) + kFurthestZone)
    return std::nullopt;
  return timegm(&named);
}

std::vector<Record> of_last_time(std::vector<Record> all) {
  const std::string time = all.empty() ? "" : all.back().time;
  std::erase_if(all, [&](const Record& record) { return record.time != time; });
  return all;
}

}  // namespace

History::History(std::filesystem::path file) : file_(std::move(file)) {
  if (!std::filesystem::exists(file_)) return;
  std::istringstream lines(data::read_file(file_));
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    const std::string place = fmt::format("{}:{}", shown(file_), ++number);
    if (data::trim(line).empty()) continue;
    lines_.push_back({line, record_in(line, place)});
    if (!lines_.back().record)
      spdlog::warn(
          "{}: is damaged, and is skipped; delete that line, or its self_checksum if you edited it",
          place);
  }
}

std::vector<Record> History::records() const {
  std::vector<Record> all;
  for (const Line& line : lines_) {
    if (line.record) all.push_back(*line.record);
  }
  return all;
}

std::vector<Record> History::records_of(const std::string& model) const {
  std::vector<Record> all = records();
  std::erase_if(all, [&](const Record& record) { return record.model != model; });
  return all;
}

std::vector<Record> History::by_date() const {
  std::multimap<std::time_t, Record> dated;  // which keeps the order of equal dates
  for (const Record& record : records())
    dated.emplace(date_of(record).value_or(dated.empty() ? 0 : dated.rbegin()->first), record);
  std::vector<Record> all;
  all.reserve(dated.size());
  for (auto& [day, record] : dated) all.push_back(std::move(record));
  return all;
}

std::vector<Record> History::latest() const { return of_last_time(by_date()); }

std::vector<Record> History::last_firing() const { return of_last_time(records()); }

std::optional<Record> History::take_repeated(const Record& again) {
  for (auto line = lines_.end(); line != lines_.begin();) {
    std::optional<Record> earlier = (--line)->record;
    if (!earlier || earlier->model != again.model) continue;
    if (earlier->night != again.night || earlier->scores != again.scores) break;
    lines_.erase(line);
    return earlier;
  }
  return std::nullopt;
}

void History::add(const Record& record) {
  const Json fields = data::labelled(kNightFormat, record.json());
  lines_.push_back({fields.dump(-1, ' ', false, Json::error_handler_t::replace), record});
}

void History::write() const {
  std::string text;
  for (const Line& line : lines_) text += line.text + "\n";
  data::write_atomically(file_, text);
}

}  // namespace trainyard::nightly
