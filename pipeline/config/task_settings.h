#pragma once

#include <array>

#include "pipeline/config/settings.h"

namespace trainyard {

// The scores that each item of a task may have. The task's is their mean, and higher is better.
inline constexpr std::array kItemScores{"accuracy", "accuracy_norm", "exact_match",
                                        "exact_match_flexible", "score"};

constexpr std::string_view kTasksPrefix = "evaluate.tasks.";

// clang-format off
// The keys of one table [evaluate.tasks.NAME].
struct TaskSettings {
  // Refuses a key that is missing or that the kind has no use for, and unsets the latter's default.
  void check();
  // The metrics that can rank models, with the task's name.
  [[nodiscard]] std::vector<std::string> scores() const;
  // The scores, their standard errors, and the counts.
  [[nodiscard]] std::vector<std::string> metrics() const;
  // The files that the scorer's words name by a relative path, such as its script.
  [[nodiscard]] Paths scorer_files() const;
  [[nodiscard]] std::string key(const char* last) const { return std::string(kTasksPrefix) + name + "." + last; }

  SettingList& all;
  std::string name;
  Text kind{all, key("kind"), kEvaluation, types::one_of({"perplexity", "multiple_choice", "last_word", "generate"}),
      nullptr, "How the task is scored."};
  Path path{all, key("path"), kEvaluation, types::or_urls(types::path()), nullptr,
      "The items, as JSON, CSV, TSV or Parquet; for perplexity and last_word, also plain text."};
  Path url{all, key("url"), kEvaluation, types::or_urls(types::path()), nullptr,
      "Is read in place of path while that file does not exist, unless another config or a flag has set path."};
  Whole limit{all, key("limit"), kEvaluation, types::whole(1), nullptr,
      "Scores only this many items, from the start."};
  Text text_field{all, key("text_field"), kEvaluation, types::text(), "text",
      "The field that holds the text (perplexity, last_word)."};
  Text document{all, key("document"), kEvaluation, types::one_of({"file", "line", "paragraph"}), nullptr,
      "What one item is, in plain text. By default the file for perplexity, a line for last_word."};
  Text prompt{all, key("prompt"), kEvaluation, types::field_template(), nullptr,
      "The text before the answer (multiple_choice, generate)."};
  Text description{all, key("description"), kEvaluation, types::field_template(/*needs_field=*/false), nullptr,
      "Comes before the examples and the prompt; with chat it is the system message. An item's examples are those with the same description."};
  Setting<bool> chat{all, key("chat"), kEvaluation, types::boolean(), false,
      "Puts each item into the model's chat template."};
  Setting<Json> choices{all, key("choices"), kEvaluation, types::text_or_texts(), "choices",
      "A field that holds the list of choices, or a list of fields."};
  Text answer{all, key("answer"), kEvaluation, types::text(), "answer",
      "The field that holds the right choice, or for generate the right answer."};
  Path labels{all, key("labels"), kEvaluation, types::or_urls(types::path()), nullptr,
      "A file with each item's answer on a line, in place of answer."};
  Text answer_kind{all, key("answer_kind"), kEvaluation, types::one_of({"auto", "index", "letter", "text"}),
      "auto", "An index from 0, a letter from A, or the choice itself. auto: what fits all items."};
  Setting<Json> choice_labels{all, key("choice_labels"), kEvaluation, types::text_or_texts(), nullptr,
      "What the answers call the choices, in place of answer_kind: a list, or a field that holds one."};
  Whole fewshot{all, key("fewshot"), kEvaluation, types::whole(0, 1000), 0,
      "The number of solved examples before each item. They are the first of fewshot_path, or else the first other items."};
  Path fewshot_path{all, key("fewshot_path"), kEvaluation, types::or_urls(types::path()), nullptr,
      "A file of the same form as path, for the examples."};
  Path fewshot_url{all, key("fewshot_url"), kEvaluation, types::or_urls(types::path()), nullptr,
      "Is to fewshot_path what url is to path."};
  Path fewshot_labels{all, key("fewshot_labels"), kEvaluation, types::or_urls(types::path()), nullptr,
      "The labels of fewshot_path."};
  Text cleanup{all, key("cleanup"), kEvaluation, types::one_of({"none", "hellaswag", "mmlu", "wikitext"}), "none",
      "Tidies the text as lm-evaluation-harness does for that data set."};
  Whole max_tokens{all, key("max_tokens"), kEvaluation, types::whole(1, 1 << 20), 256,
      "The most tokens that are generated for an item."};
  Setting<std::vector<std::string>> stop{all, key("stop"), kEvaluation, types::texts(0), Json::array(),
      "An output ends before the first of these, or at one of the model's stop tokens."};
  Text extract{all, key("extract"), kEvaluation, types::regex(), nullptr,
      "Finds the result in the output and in the answer, for exact_match: its first match, or the first group of that. By default the whole texts are compared."};
  Text extract_flexible{all, key("extract_flexible"), kEvaluation, types::regex(), nullptr,
      "A second pattern, of which the last match counts, for exact_match_flexible."};
  Setting<std::vector<std::string>> ignore{all, key("ignore"), kEvaluation, types::regexes(), nullptr,
      "What these match is removed from both results before they are compared."};
  Setting<bool> ignore_case{all, key("ignore_case"), kEvaluation, types::boolean(), false,
      "Compares the results without regard to upper and lower case."};
  Setting<std::vector<std::string>> scorer{all, key("scorer"), kEvaluation, types::texts(1), nullptr,
      "Your program and its arguments. It reads the items and their outputs as JSON Lines, and writes a number for each; their mean is score."};
  Path scorer_dir{all, key("scorer_dir"), kPlacement, types::path(), nullptr,
      "The scorer's working directory. By default the folder of the config that names the scorer."};
  Setting<Seconds> scorer_timeout{all, key("scorer_timeout"), kPlacement, types::duration(), "10m",
      "The task fails if the scorer takes longer than this for all items."};
  std::filesystem::path cache_dir;  // for files that are downloaded
};
// clang-format on

// NAME of "evaluate.tasks.NAME.key"; empty for any other key.
std::string task_named_in(std::string_view key);

}  // namespace trainyard
