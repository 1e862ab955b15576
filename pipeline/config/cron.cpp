#include "pipeline/config/cron.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <sstream>

#include "data/text/regex.h"

namespace trainyard {
namespace {

struct CronField {
  int least;
  int most;
  std::vector<std::string> names;  // from `least` on

  // Below `least` if it is none.
  [[nodiscard]] int number(std::string word) const {
    if (data::Regex("[0-9]{1,2}").matches(word)) return std::stoi(word);
    std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
    const auto named = std::ranges::find(names, word);
    return named == names.end() ? -1 : least + static_cast<int>(named - names.begin());
  }

  // "*", "5", "mon-fri", "*/15" or "1-20/5"
  [[nodiscard]] bool add(const std::string& item, std::set<int>& values) const {
    const std::size_t slash = item.find('/');
    const std::string range = item.substr(0, slash);
    const std::size_t dash = range.find('-');
    const int first = range == "*" ? least : number(range.substr(0, dash));
    const int last = range == "*" ? most : number(range.substr(dash + 1));
    const int stride = slash == std::string::npos ? 1 : number(item.substr(slash + 1));
    const bool is_lone_with_stride = stride != 1 && first == last;
    if (first < least || last > most || first > last || stride < 1 || is_lone_with_stride)
      return false;
    for (int value = first; value <= last; value += stride) values.insert(value);
    return true;
  }

  [[nodiscard]] bool parse(const std::string& text, std::set<int>& values) const {
    std::istringstream items(text + ",");
    for (std::string item; text != "*" && std::getline(items, item, ',');) {
      if (!add(item, values)) return false;
    }
    return true;
  }
};

std::string list_or_star(const std::set<int>& values, int digits) {
  std::vector<std::string> numbers;
  numbers.reserve(values.size());
  for (const int value : values) numbers.push_back(fmt::format("{:0{}}", value, digits));
  return values.empty() ? "*" : fmt::format("{}", fmt::join(numbers, ","));
}

}  // namespace

std::optional<CronSchedule> CronSchedule::parse(const std::string& text) {
  std::istringstream stream(text);
  const std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
  const CronField month{
      1, 12, {"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"}};
  const CronField weekday{0, 7, {"sun", "mon", "tue", "wed", "thu", "fri", "sat"}};
  CronSchedule schedule;
  if (words.size() != 5 || !CronField{0, 59}.parse(words[0], schedule.minutes) ||
      !CronField{0, 23}.parse(words[1], schedule.hours) ||
      !CronField{1, 31}.parse(words[2], schedule.days) || !month.parse(words[3], schedule.months) ||
      !weekday.parse(words[4], schedule.weekdays)) {
    return std::nullopt;
  }
  if (schedule.weekdays.erase(7) > 0) schedule.weekdays.insert(0);
  return schedule;
}

std::string CronSchedule::as_cron() const {
  return fmt::format("{} {} {} {} {}", list_or_star(minutes, 1), list_or_star(hours, 1),
                     list_or_star(days, 1), list_or_star(months, 1), list_or_star(weekdays, 1));
}

std::vector<std::string> CronSchedule::as_calendar_events() const {
  constexpr std::array kWeekdays{"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
  const auto on_days = [&](const std::set<int>& of_month) {
    return fmt::format("*-{}-{} {}:{}:00", list_or_star(months, 2), list_or_star(of_month, 2),
                       list_or_star(hours, 2), list_or_star(minutes, 2));
  };
  std::vector<std::string> events;
  if (weekdays.empty() || !days.empty()) events.push_back(on_days(days));
  if (weekdays.empty()) return events;
  std::vector<std::string> names;
  names.reserve(weekdays.size());
  for (const int weekday : weekdays) names.emplace_back(kWeekdays.at(weekday));
  events.push_back(fmt::format("{} {}", fmt::join(names, ","), on_days({})));
  return events;
}

}  // namespace trainyard
