#pragma once

#include <array>
#include <chrono>
#include <filesystem>
#include <variant>

#include "pipeline/config/cron.h"
#include "pipeline/config/setting.h"

namespace trainyard {

using Seconds = std::chrono::duration<double>;
using Interval = std::variant<std::int64_t, Seconds>;  // steps or time

// Bytes, or a share of what there is.
struct MemoryAmount {
  double bytes = 0;
  double share = 0;

  [[nodiscard]] double out_of(double total) const { return bytes + (share * total); }
};

using Paths = std::vector<std::filesystem::path>;

namespace types {

constexpr std::int64_t kHuge = 1'000'000'000'000'000;

ValueType<bool> boolean();
ValueType<std::int64_t> whole(std::int64_t least, std::int64_t most = kHuge);
// Empty for "auto".
ValueType<std::optional<std::int64_t>> whole_or_auto(std::int64_t most);
ValueType<double> non_negative();
ValueType<double> positive();
ValueType<double> fraction();       // 0 to 1
ValueType<double> below_one();      // without 1
ValueType<double> open_fraction();  // without 0 and 1
ValueType<std::array<double, 2>> betas();
ValueType<std::vector<double>> weights();
ValueType<std::string> text();
ValueType<std::string> encoding();
// The whole string must match.
ValueType<std::string> matching(std::string expected, std::string pattern);
ValueType<std::string> url();
ValueType<CronSchedule> cron();
ValueType<std::string> field_template(bool needs_field = true);
ValueType<std::string> regex();
ValueType<std::vector<std::string>> regexes();
ValueType<Json> text_or_texts();
// A lone string counts as a list of one.
ValueType<std::vector<std::string>> texts(std::size_t least);
ValueType<std::string> one_of(std::vector<std::string> choices);
ValueType<Seconds> duration();
ValueType<Interval> interval();
ValueType<MemoryAmount> memory_amount();
ValueType<MemoryAmount> bytes();  // no share
ValueType<std::filesystem::path> path();
// Relative only for a hub name.
ValueType<std::filesystem::path> model();
ValueType<Paths> paths();
// The same, but each may be a URL of data too.
template <class T>
ValueType<T> or_urls(ValueType<T> type) {
  type.expected += ", local or as a URL";
  type.names = Names::kPathsOrUrls;
  return type;
}
// Or "", which stands for none.
ValueType<std::string> s3_url();
ValueType<Json> table(std::string expected);
ValueType<Json> list(std::string expected, std::function<bool(const Json&)> is_item);

}  // namespace types
}  // namespace trainyard
