#include "pipeline/evaluate/tasks/results.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "data/storage/content_hash.h"
#include "data/storage/files.h"
#include "data/text/utf8.h"

namespace trainyard::tasks {
namespace {

using Numbers = std::vector<double>;

// A continuation without tokens is impossible, not certain.
double log_likelihood(const Likelihood& likelihood) {
  return likelihood.tokens == 0 ? -INFINITY : likelihood.log;
}

Json choice_result(const Item& item, std::span<const Likelihood> likelihoods) {
  Numbers scores;
  Numbers per_character;
  for (std::size_t index = 0; index < likelihoods.size(); ++index) {
    const auto characters =
        static_cast<double>(data::count_characters(item.continuations[index]) - 1);
    scores.push_back(log_likelihood(likelihoods[index]));
    per_character.push_back(characters == 0 ? -INFINITY : scores.back() / characters);
  }
  const auto best = [](const Numbers& all) -> std::size_t {
    return std::ranges::max_element(all) - all.begin();
  };
  return {{"log_likelihoods", scores},
          {"answer", item.answer},
          {"prediction", best(scores)},
          {"prediction_norm", best(per_character)},
          {"accuracy", best(scores) == item.answer ? 1 : 0},
          {"accuracy_norm", best(per_character) == item.answer ? 1 : 0}};
}

Json item_result(Kind kind, const Item& item, std::span<const Likelihood> likelihoods) {
  if (kind == Kind::kMultipleChoice) return choice_result(item, likelihoods);
  const Likelihood& only = likelihoods[0];
  if (kind == Kind::kLastWord) {
    return {{"log_likelihood", log_likelihood(only)},
            {"word", item.continuations[0].substr(1)},
            {"accuracy", only.greedy && only.tokens > 0 ? 1 : 0}};
  }
  return {{"log_likelihood", only.log},
          {"tokens", only.tokens},
          {"bytes", item.bytes},
          {"words", item.words}};
}

// The ratio of two sums over the items, and its standard error. Over ones it is the mean.
struct Estimate {
  Estimate(const Numbers& values, const Numbers& weights) {
    const auto count = static_cast<double>(values.size());
    total_weight = std::reduce(weights.begin(), weights.end());
    value = std::reduce(values.begin(), values.end()) / total_weight;
    double squares = 0;
    for (std::size_t index = 0; index < values.size(); ++index)
      squares += std::pow(values[index] - (value * weights[index]), 2);
    error = std::sqrt(squares * count / (count - 1)) / total_weight;
  }

  double total_weight;
  double value;
  double error;
};

Json metrics_of(Kind kind, const std::vector<Json>& items) {
  const auto column = [&](const char* field) {
    Numbers numbers;
    for (const Json& item : items)
      numbers.push_back(field == nullptr ? 1 : item[field].get<double>());
    return numbers;
  };
  const auto estimate = [&](const char* field, const char* per = nullptr) {
    return Estimate(column(field), column(per));
  };
  Json metrics{{"items", items.size()}};
  const auto add = [&](const std::string& name, double value, double error) {
    metrics[name] = value;
    if (items.size() > 1) metrics[name + "_stderr"] = error;
  };
  for (const char* name : {"accuracy", "accuracy_norm"}) {
    if (items[0].contains(name)) add(name, estimate(name).value, estimate(name).error);
  }
  if (kind == Kind::kMultipleChoice) return metrics;
  const Estimate unit = estimate("log_likelihood", kind == Kind::kLastWord ? nullptr : "tokens");
  add("perplexity", std::exp(-unit.value), std::exp(-unit.value) * unit.error);
  if (kind == Kind::kLastWord) return metrics;
  const Estimate byte = estimate("log_likelihood", "bytes");
  add("bits_per_byte", -byte.value / std::numbers::ln2, byte.error / std::numbers::ln2);
  metrics.update({{"loss", -unit.value},
                  {"tokens", std::llround(unit.total_weight)},
                  {"word_perplexity", std::exp(-estimate("log_likelihood", "words").value)}});
  return metrics;
}

}  // namespace

TaskResult::TaskResult(const Task& task, std::span<const Likelihood> likelihoods)
    : name(task.name) {
  for (const Item& item : task.items) {
    Json result = item_result(task.kind, item, likelihoods.first(item.continuations.size()));
    likelihoods = likelihoods.subspan(item.continuations.size());
    result["item"] = items.size();
    result["hash"] =
        data::hash_text(Json::array({item.context, item.continuations, item.answer}).dump())
            .substr(0, 16);
    items.push_back(std::move(result));
  }
  const Json own = metrics_of(task.kind, items);
  for (const auto& [metric, value] : own.items()) metrics[name + "." + metric] = value;
}

void TaskResult::write_items(const std::filesystem::path& folder) const {
  std::string lines;
  for (const Json& item : items) lines += item.dump() + "\n";
  std::filesystem::create_directory(folder / "items");
  data::write_atomically(folder / "items" / (name + ".jsonl"), lines);
}

}  // namespace trainyard::tasks
