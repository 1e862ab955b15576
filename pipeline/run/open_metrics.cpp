#include "pipeline/run/open_metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace trainyard {
namespace {

std::string identifier(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

std::string number(const nlohmann::json& value) {
  if (!value.is_number() || std::isnan(value.get<double>())) return "NaN";
  if (std::isinf(value.get<double>())) return value > 0 ? "+Inf" : "-Inf";
  return value.dump();
}

std::string label_set(const std::map<std::string, std::string>& labels) {
  std::vector<std::string> pairs;
  for (const auto& [name, text] : labels) {
    std::string escaped;
    for (const char c : text) {
      if (c == '\\' || c == '"' || c == '\n') escaped += '\\';
      escaped += c == '\n' ? 'n' : c;
    }
    pairs.push_back(fmt::format("{}=\"{}\"", identifier(name), escaped));
  }
  return pairs.empty() ? "" : fmt::format("{{{}}}", fmt::join(pairs, ","));
}

}  // namespace

std::string open_metrics(const std::vector<LabelledMetrics>& all) {
  std::map<std::string, std::string> families;  // the lines of one name must stand together
  for (const auto& [labels, values] : all) {
    const std::string labelled = label_set(labels);
    for (const auto& [key, value] : values.items()) {
      const std::string name = "trainyard_" + identifier(key);
      families[name] += fmt::format("{}{} {}\n", name, labelled, number(value));
    }
  }
  std::string text;
  for (const auto& [name, lines] : families)
    text += fmt::format("# TYPE {} gauge\n{}", name, lines);
  return text + "# EOF\n";
}

}  // namespace trainyard
