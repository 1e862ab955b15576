#include "pipeline/nightly/items.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>

#include "data/text/utf8.h"
#include "pipeline/nightly/paired_test.h"
#include "pipeline/nightly/record.h"
#include "pipeline/report/ranking.h"

namespace trainyard::nightly {
namespace {

// Whether it is the mean of a number that each item has, and of which more is better.
bool is_mean(const std::string& metric) {
  return is_score(metric) && report::higher_is_better(metric);
}

bool is_right_or_wrong(const std::vector<double>& column) {
  return std::ranges::all_of(column, [](double value) { return value == 0 || value == 1; });
}

// A question, and the result of an output, stand at the end.
std::string tail_of(std::string_view text) {
  constexpr std::size_t kBytes = 400;
  if (text.size() <= kBytes) return std::string(text);
  text.remove_prefix(text.size() - kBytes);
  while (!text.empty() && data::continues_character(text.front())) text.remove_prefix(1);
  return "…" + std::string(text);
}

}  // namespace

ItemResults ItemResults::read(const std::filesystem::path& folder) {
  std::vector fields{"prediction", "prediction_norm", "log_likelihood", "bytes"};
  fields.insert(fields.end(), kItemScores.begin(), kItemScores.end());
  ItemResults results;
  std::error_code missing;
  for (const auto& file : std::filesystem::directory_iterator(folder / "items", missing)) {
    const std::string task = file.path().stem();
    std::ifstream lines(file.path());
    for (std::string line; std::getline(lines, line);) {
      const Json item = Json::parse(line, nullptr, /*allow_exceptions=*/false);
      if (!item.is_object()) continue;  // which leaves its columns too short for any use
      if (const Json output = item.value("output", Json()); output.is_string())
        results.outputs_[task].push_back(output.get<std::string>());
      for (const char* field : fields) {
        if (item.contains(field))
          results.columns_[task + "." + field].push_back(
              item[field].is_number() ? item[field].get<double>() : NAN);
      }
    }
  }
  return results;
}

ItemResults ItemResults::unpack(const Json& packed) {
  ItemResults results;
  for (const auto& [name, text] : packed.items()) {
    std::istringstream numbers(text.is_string() ? text.get<std::string>() : "");
    for (double number = 0; numbers >> number;) results.columns_[name].push_back(number);
  }
  return results;
}

Json ItemResults::pack() const {
  Json packed = Json::object();
  for (const auto& [name, numbers] : columns_)
    packed[name] = fmt::format("{:.9g}", fmt::join(numbers, " "));
  return packed;
}

const ItemResults::Column& ItemResults::column(const std::string& name) const {
  static const Column none;
  return columns_.contains(name) ? columns_.at(name) : none;
}

Json ItemResults::output(const std::string& task, std::size_t index) const {
  const bool is_known = outputs_.contains(task) && index < outputs_.at(task).size();
  return is_known ? Json(tail_of(outputs_.at(task)[index])) : Json();
}

std::optional<double> ItemResults::p_of_being_worse(const ItemResults& before,
                                                    const std::string& metric) const {
  constexpr std::size_t kFewestItems = 10;
  const std::string name = is_mean(metric) ? metric : group_of(metric) + ".log_likelihood";
  const Column& now = column(name);
  if (!is_score(metric) || now.size() < kFewestItems || now.size() != before.column(name).size())
    return std::nullopt;
  Column losses;
  std::ranges::transform(before.column(name), now, std::back_inserter(losses), std::minus());
  // By the byte, or one long document would make all the others look like noise.
  if (const Column& bytes = column(group_of(metric) + ".bytes"); bytes.size() == losses.size()) {
    std::ranges::transform(losses, bytes, losses.begin(),
                           [](double loss, double size) { return loss / std::max(size, 1.0); });
  }
  if (!std::ranges::all_of(losses, [](double loss) { return std::isfinite(loss); }))
    return std::nullopt;
  return is_mean(metric) && is_right_or_wrong(now) && is_right_or_wrong(before.column(name))
             ? p_of_flips(std::ranges::count(losses, 1), std::ranges::count(losses, -1))
             : p_of_losses(losses);
}

Json ItemResults::flips_since(const ItemResults& before, const std::string& metric,
                              const tasks::Task& task) const {
  constexpr std::size_t kMostListed = 200;  // of each kind
  const Column& now = column(metric);
  if (!is_mean(metric) || now.size() != task.items.size() ||
      now.size() != before.column(metric).size())
    return nullptr;
  const std::string choice =
      task.name + (metric.ends_with("_norm") ? ".prediction_norm" : ".prediction");
  Json flips{{"metric", metric}, {"lost", 0}, {"gained", 0}, {"items", Json::array()}};
  for (std::size_t index = 0; index < now.size(); ++index) {
    if (now[index] == before.column(metric)[index]) continue;
    const bool is_lost = now[index] < before.column(metric)[index];
    Json& count = flips[is_lost ? "lost" : "gained"];
    count = count.get<std::size_t>() + 1;
    if (count > kMostListed) continue;
    const tasks::Item& item = task.items[index];
    Json flip{{"item", index}, {"lost", is_lost}, {"prompt", tail_of(item.prompt)}};
    if (!item.continuations.empty()) flip["right"] = tail_of(item.continuations.at(item.answer));
    if (task.kind == tasks::Kind::kGenerate) {
      flip["before"] = before.output(task.name, index);
      flip["now"] = output(task.name, index);
    }
    const Column& wrong = is_lost ? column(choice) : before.column(choice);
    if (index < wrong.size() && wrong[index] >= 0 &&
        wrong[index] < static_cast<double>(item.continuations.size()))
      flip["wrong"] = tail_of(item.continuations[static_cast<std::size_t>(wrong[index])]);
    flips["items"].push_back(flip);
  }
  return flips;
}

}  // namespace trainyard::nightly
