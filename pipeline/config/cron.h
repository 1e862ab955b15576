#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace trainyard {

// The five fields of a crontab line. Each set is empty for "every".
struct CronSchedule {
  static std::optional<CronSchedule> parse(const std::string& text);

  // In numbers alone, which every scheduler reads alike.
  [[nodiscard]] std::string as_cron() const;
  // For systemd's OnCalendar. Cron fires if either of its two day fields matches, which takes two.
  [[nodiscard]] std::vector<std::string> as_calendar_events() const;

  std::set<int> minutes;
  std::set<int> hours;
  std::set<int> days;
  std::set<int> months;
  std::set<int> weekdays;  // from Sunday, 0
};

}  // namespace trainyard
