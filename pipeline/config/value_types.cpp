#include "pipeline/config/value_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "data/corpus/field_template.h"
#include "data/text/regex.h"
#include "data/text/transcoder.h"

namespace trainyard::types {
namespace {

ValueType<double> number(std::string expected, bool (*in_range)(double)) {
  return {std::move(expected), [in_range](const Json& value) -> std::optional<double> {
            if (!value.is_number()) return std::nullopt;
            const auto number = value.get<double>();
            return std::isfinite(number) && in_range(number) ? std::optional(number) : std::nullopt;
          }};
}

// "90s", "10m", "5h45m", "1.5h", "2d"
std::optional<Seconds> parse_duration(const Json& value) {
  constexpr std::string_view kUnits = "smhd";
  constexpr std::array<double, 4> kSecondsIn{1, 60, 3600, 86400};
  if (!value.is_string()) return std::nullopt;
  double seconds = 0;
  for (std::string_view rest = value.get_ref<const std::string&>(); !rest.empty();
       rest.remove_prefix(1)) {
    double count = 0;
    const auto [end, failure] =
        std::from_chars(rest.data(), rest.data() + rest.size(), count, std::chars_format::fixed);
    rest.remove_prefix(end - rest.data());
    const std::size_t unit = rest.empty() ? std::string_view::npos : kUnits.find(rest.front());
    if (failure != std::errc() || count < 0 || unit == std::string_view::npos) return std::nullopt;
    seconds += count * kSecondsIn.at(unit);
  }
  return seconds > 0 && std::isfinite(seconds) ? std::optional(Seconds(seconds)) : std::nullopt;
}

// "11GiB", "12 GB", "800MiB", "50%"
std::optional<MemoryAmount> parse_memory_amount(const Json& value) {
  static const std::map<std::string_view, double> bytes_in{
      {"MB", 1e6}, {"GB", 1e9}, {"MiB", 1U << 20U}, {"GiB", 1U << 30U}};
  if (!value.is_string()) return std::nullopt;
  const auto& text = value.get_ref<const std::string&>();
  double count = 0;
  std::string_view unit =
      std::from_chars(text.data(), text.data() + text.size(), count, std::chars_format::fixed).ptr;
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  if (count <= 0 || !std::isfinite(count)) return std::nullopt;
  if (unit == "%" && count <= 100) return MemoryAmount{.share = count / 100};
  if (!bytes_in.contains(unit)) return std::nullopt;
  return MemoryAmount{.bytes = count * bytes_in.at(unit)};
}

std::optional<std::filesystem::path> parse_path(const Json& value) {
  if (!value.is_string()) return std::nullopt;
  const auto& name = value.get_ref<const std::string&>();
  if (name.empty() || name.find('\0') != std::string::npos) return std::nullopt;
  return name;
}

bool is_regex(const Json& value) {
  try {
    if (value.is_string()) std::ignore = data::Regex(value.get<std::string>());
    return value.is_string();
  } catch (const std::invalid_argument&) {
    return false;
  }
}

}  // namespace

ValueType<bool> boolean() {
  return {"true or false", [](const Json& value) {
            return value.is_boolean() ? std::optional(value.get<bool>()) : std::nullopt;
          }};
}

ValueType<std::int64_t> whole(std::int64_t least, std::int64_t most) {
  return {most == kHuge ? fmt::format("a whole number of at least {}", least)
                        : fmt::format("a whole number from {} to {}", least, most),
          [=](const Json& value) -> std::optional<std::int64_t> {
            if (!value.is_number()) return std::nullopt;
            const auto number = value.get<double>();  // exact up to kHuge; lets 1e9 be written
            if (std::floor(number) != number || number < static_cast<double>(least) ||
                number > static_cast<double>(most)) {
              return std::nullopt;
            }
            return static_cast<std::int64_t>(number);
          }};
}

ValueType<std::optional<std::int64_t>> whole_or_auto(std::int64_t most) {
  using Count = std::optional<std::int64_t>;
  const ValueType<std::int64_t> count = whole(1, most);
  return {"\"auto\" or " + count.expected, [count](const Json& value) -> std::optional<Count> {
            const Count parsed = count.parse(value);
            if (!parsed && value != "auto") return std::nullopt;
            return std::make_optional(parsed);
          }};
}

ValueType<double> non_negative() {
  return number("a number of at least 0", [](double x) { return x >= 0; });
}

ValueType<double> positive() {
  return number("a number above 0", [](double x) { return x > 0; });
}

ValueType<double> fraction() {
  return number("a number from 0 to 1", [](double x) { return x >= 0 && x <= 1; });
}

ValueType<double> below_one() {
  return number("a number from 0 to below 1", [](double x) { return x >= 0 && x < 1; });
}

ValueType<double> open_fraction() {
  return number("a number above 0 and below 1", [](double x) { return x > 0 && x < 1; });
}

ValueType<std::array<double, 2>> betas() {
  return {"two numbers from 0 to below 1",
          [](const Json& value) -> std::optional<std::array<double, 2>> {
            const auto is_beta = [](const Json& x) { return below_one().parse(x).has_value(); };
            if (!value.is_array() || value.size() != 2 || !std::ranges::all_of(value, is_beta)) {
              return std::nullopt;
            }
            return value.get<std::array<double, 2>>();
          }};
}

ValueType<std::vector<double>> weights() {
  return {"a list of numbers from 0 to 1e15, not all 0",
          [](const Json& value) -> std::optional<std::vector<double>> {
            const auto is_weight = [](const Json& x) {
              return non_negative().parse(x).has_value() && x <= kHuge;
            };
            const bool valid = value.is_array() && std::ranges::all_of(value, is_weight) &&
                               std::ranges::any_of(value, [](const Json& x) { return x > 0; });
            return valid ? std::optional(value.get<std::vector<double>>()) : std::nullopt;
          }};
}

ValueType<std::string> text() {
  return {"a string", [](const Json& value) {
            return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
          }};
}

ValueType<std::string> encoding() {
  return {R"(a name from `iconv -l`, such as "windows-1252")", [](const Json& value) {
            const std::optional<std::string> name = text().parse(value);
            return name && data::Transcoder::knows(*name) ? name : std::nullopt;
          }};
}

ValueType<std::string> matching(std::string expected, std::string pattern) {
  return {std::move(expected), [pattern = std::move(pattern)](const Json& value) {
            const std::optional<std::string> given = text().parse(value);
            return given && data::Regex(pattern).matches(*given) ? given : std::nullopt;
          }};
}

ValueType<std::string> url() {
  return matching("a URL that starts with https:// or http://", R"(https?://\S+)");
}

ValueType<std::string> s3_url() {
  return matching(R"(a URL like "s3://bucket/folder", without wildcards)",
                  R"((s3://[\w.-]+(/(?!\.\.?(/|\z))[^/*?\[\x00-\x1F]+)*/?)?)");
}

ValueType<CronSchedule> cron() {
  return {R"(the five fields of cron, as in "30 2 * * mon-fri")",
          [](const Json& value) { return CronSchedule::parse(text().parse(value).value_or("")); }};
}

ValueType<std::string> field_template(bool needs_field) {
  return {needs_field ? "a string with a {field} in it, and other braces doubled"
                      : "a string in which braces are doubled, except around a {field}",
          [needs_field](const Json& value) -> std::optional<std::string> {
            try {
              if (value.is_string() &&
                  (data::FieldTemplate(value.get<std::string>()).has_field() || !needs_field))
                return value.get<std::string>();
              return std::nullopt;
            } catch (const std::invalid_argument&) {
              return std::nullopt;
            }
          }};
}

ValueType<std::string> regex() {
  return {"a regular expression",
          [](const Json& value) { return is_regex(value) ? text().parse(value) : std::nullopt; }};
}

ValueType<std::vector<std::string>> regexes() {
  return {"a list of regular expressions", [](const Json& value) {
            return std::ranges::all_of(value, is_regex) ? texts(0).parse(value) : std::nullopt;
          }};
}

ValueType<Json> text_or_texts() {
  return {"a string or a list of strings", [](const Json& value) {
            const bool valid = !value.empty() && !value.is_object() &&
                               std::ranges::all_of(value, &Json::is_string);
            return valid ? std::make_optional(value) : std::nullopt;
          }};
}

ValueType<std::vector<std::string>> texts(std::size_t least) {
  return {least == 0 ? "a list of strings" : "a list of strings that is not empty",
          [least](const Json& value) -> std::optional<std::vector<std::string>> {
            if (value.is_null() || value.is_object() || value.size() < least ||
                !std::ranges::all_of(value, &Json::is_string))
              return std::nullopt;
            return std::vector<std::string>(value.begin(), value.end());
          }};
}

ValueType<std::string> one_of(std::vector<std::string> choices) {
  std::string expected =
      fmt::format("{}\"{}\"", choices.size() > 1 ? "one of " : "", fmt::join(choices, "\", \""));
  return {std::move(expected), [choices = std::move(choices)](const Json& value) {
            const std::optional<std::string> choice = text().parse(value);
            return std::ranges::find(choices, choice) != choices.end() ? choice : std::nullopt;
          }};
}

ValueType<Seconds> duration() { return {R"(a time such as "90s" or "5h45m")", parse_duration}; }

ValueType<Interval> interval() {
  return {R"(a number of steps, or a time such as "10m")",
          [](const Json& value) -> std::optional<Interval> {
            if (const auto steps = whole(1).parse(value)) return *steps;
            return parse_duration(value);
          }};
}

ValueType<MemoryAmount> memory_amount() {
  return {R"(an amount such as "11GiB", "12GB" or "50%")", parse_memory_amount};
}

ValueType<MemoryAmount> bytes() {
  return {R"(an amount such as "16GiB" or "12GB")", [](const Json& value) {
            const std::optional<MemoryAmount> amount = parse_memory_amount(value);
            return amount && amount->share == 0 ? amount : std::nullopt;
          }};
}

ValueType<std::filesystem::path> path() { return {"a path", parse_path, Names::kPaths}; }

ValueType<std::filesystem::path> model() {
  return {"a path or a hub name", parse_path, Names::kModel};
}

ValueType<Paths> paths() {
  return {"a path or a list of paths",
          [](const Json& value) -> std::optional<Paths> {
            Paths all;
            for (const Json& item : value.is_array() ? value : Json::array({value})) {
              const std::optional<std::filesystem::path> parsed = parse_path(item);
              if (!parsed) return std::nullopt;
              all.push_back(*parsed);
            }
            return all.empty() ? std::nullopt : std::optional(all);
          },
          Names::kPaths};
}

ValueType<Json> table(std::string expected) {
  return {std::move(expected), [](const Json& value) {
            return value.is_object() ? std::make_optional(value) : std::nullopt;
          }};
}

ValueType<Json> list(std::string expected, std::function<bool(const Json&)> is_item) {
  return {std::move(expected), [is_item = std::move(is_item)](const Json& value) {
            const bool valid = value.is_array() && std::ranges::all_of(value, is_item);
            return valid ? std::make_optional(value) : std::nullopt;
          }};
}

}  // namespace trainyard::types
