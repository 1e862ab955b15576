#include "pipeline/sweep/axis.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "pipeline/config/toml_text.h"

namespace trainyard::sweep {

Json checked_value(const AnySetting& setting, const Json& value, const AnySetting& table) {
  const std::optional<Json> normalized = setting.normalized(value);
  if (!normalized) {
    table.refuse(
        fmt::format("{} must be {}, but is {}", setting.key, setting.expected, toml_value(value)));
  }
  return *normalized;
}

Axis::Axis(const AnySetting& setting, const Json& written, const AnySetting& matrix)
    : key_(setting.key), whole_(!setting.normalized(0.5).has_value()) {
  if (written.is_object()) {
    read_range(written, matrix);
    for (const double end : {from_, to_}) checked_value(setting, end, matrix);
  } else if (written.is_array() && !written.empty()) {
    values_ = written.get<std::vector<Json>>();
  } else {
    matrix.refuse(fmt::format("{} needs a list of values, such as [1, 2], or a range, but is {}",
                              key_, toml_value(written)));
  }
  for (Json& value : values_) value = checked_value(setting, value, matrix);
}

void Axis::read_range(const Json& written, const AnySetting& matrix) {
  Json range{{"from", nullptr}, {"to", nullptr}, {"count", nullptr}, {"scale", "linear"}};
  range.update(written);
  const std::optional<std::int64_t> count = types::whole(2, kMostTrials).parse(range["count"]);
  logarithmic_ = range["scale"] == "log";
  if (range.size() > 4 || !range["from"].is_number() || !range["to"].is_number() ||
      (!count && !range["count"].is_null()) || (!logarithmic_ && range["scale"] != "linear")) {
    matrix.refuse(fmt::format(
        R"({}: a range is {{ from = 1e-5, to = 1e-3, count = 3, scale = "log" }}, with a count from 2 to {} and a scale of "linear" or "log")",
        key_, kMostTrials));
  }
  from_ = range["from"];
  to_ = range["to"];
  if (logarithmic_ && std::min(from_, to_) <= 0) {
    matrix.refuse(key_ + ": both ends of a log range must be above 0");
  }
  for (std::int64_t index = 0; index < count.value_or(0); ++index) {
    values_.push_back(
        in_range(static_cast<double>(index) / static_cast<double>(count.value_or(0) - 1), 6));
  }
}

Json Axis::at(double fraction) const {
  if (values_.empty()) return in_range(fraction, 3);
  return values_[static_cast<std::size_t>(fraction * static_cast<double>(values_.size()))];
}

bool Axis::has(const Json& value) const {
  if (!values_.empty()) return std::ranges::count(values_, value) > 0;
  return value.is_number() && value >= std::min(from_, to_) && value <= std::max(from_, to_);
}

double Axis::fraction_of(double number) const {
  if (from_ == to_) return 0.5;
  return logarithmic_ ? std::log(number / from_) / std::log(to_ / from_)
                      : (number - from_) / (to_ - from_);
}

bool Axis::is_ordered() const {
  return std::ranges::all_of(values_, &Json::is_number) &&
         (std::ranges::is_sorted(values_) || std::ranges::is_sorted(values_, std::greater()));
}

Json Axis::edges(const AnySetting& setting) const {
  constexpr double kMargin = 0.05;  // a sample rarely falls on the very end
  Json edges = Json::object();
  if (!values_.empty() && (values_.size() < 3 || !std::ranges::all_of(values_, &Json::is_number)))
    return edges;
  const auto [least, most] =
      std::ranges::minmax(values_.empty() ? std::vector<Json>{from_, to_} : values_);
  const auto [low, high] = std::ranges::minmax(
      values_.empty() ? std::vector{in_range(kMargin, 3), in_range(1 - kMargin, 3)} : values_);
  const double step = whole_ ? 1 : 1e-12;
  if (setting.normalized(least.get<double>() - step)) edges["low"] = low;
  if (setting.normalized(most.get<double>() + step)) edges["high"] = high;
  return edges;
}

// Rounded, so that the middle of 1e-5 and 1e-3 is the very 1e-4 that a user would write.
Json Axis::in_range(double fraction, int digits) const {
  const double exact =
      logarithmic_ ? from_ * std::pow(to_ / from_, fraction) : std::lerp(from_, to_, fraction);
  if (whole_) return std::llround(exact);
  const double rounded = std::strtod(fmt::format("{:.{}g}", exact, digits).c_str(), nullptr);
  return std::clamp(rounded, std::min(from_, to_), std::max(from_, to_));
}

}  // namespace trainyard::sweep
