#include "pipeline/evaluate/tasks/results.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "data/storage/content_hash.h"
#include "data/storage/files.h"
#include "data/text/utf8.h"
#include "pipeline/evaluate/tasks/exact_match.h"
#include "pipeline/evaluate/tasks/scorer.h"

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
  for (const char* name : kItemScores) {
    if (items[0].contains(name)) add(name, estimate(name).value, estimate(name).error);
  }
  if (kind == Kind::kMultipleChoice || kind == Kind::kGenerate) return metrics;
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

void write_lines(const std::filesystem::path& file, const std::vector<Json>& values) {
  std::string lines;
  for (const Json& value : values) lines += value.dump() + "\n";
  data::write_atomically(file, lines);
}

}  // namespace

TaskResult::TaskResult(Task task, std::span<const Likelihood> likelihoods)
    : task_(std::move(task)) {
  for (const Item& item : task_.items) {
    add(item_result(task_.kind, item, likelihoods.first(item.continuations.size())));
    likelihoods = likelihoods.subspan(item.continuations.size());
  }
}

TaskResult::TaskResult(Task task, std::span<const Generated> outputs) : task_(std::move(task)) {
  const ExactMatch exact_match(task_.settings);
  for (const Generated& output : outputs) {
    Json result = exact_match.judge(task_.items[items_.size()], output.text);
    result.update(
        {{"output", output.text}, {"tokens", output.tokens.size()}, {"stop", output.stop}});
    add(std::move(result));
  }
}

void TaskResult::add(Json result) {
  const Item& item = task_.items[items_.size()];
  result["item"] = items_.size();
  result["hash"] =
      data::hash_text(Json::array({item.context(), item.continuations, item.answer}).dump())
          .substr(0, 16);
  items_.push_back(std::move(result));
}

// The input stays if the scorer fails: it has the outputs, and lets the user try the program alone.
void TaskResult::add_scores(const std::filesystem::path& input) {
  std::vector<Json> lines = items_;
  for (std::size_t index = 0; index < lines.size(); ++index) {
    lines[index]["prompt"] = task_.items[index].prompt;
    lines[index]["record"] = Json::parse(task_.items[index].record);
  }
  write_lines(input, lines);
  const std::vector<double> scores = run_scorer(task_.settings, input, lines.size());
  for (std::size_t index = 0; index < scores.size(); ++index)
    items_[index]["score"] = scores[index];
  std::filesystem::remove(input);
}

Json TaskResult::conclude(const std::filesystem::path& folder) {
  const std::filesystem::path items = folder / "items";
  std::filesystem::create_directory(items);
  if (task_.settings.scorer.has_value()) add_scores(items / (task_.name + ".unscored.jsonl"));
  write_lines(items / (task_.name + ".jsonl"), items_);
  const Json own = metrics_of(task_.kind, items_);
  Json metrics;
  for (const auto& [metric, value] : own.items()) metrics[task_.name + "." + metric] = value;
  return metrics;
}

}  // namespace trainyard::tasks
