#include "pipeline/evaluate/tasks/multiple_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "data/text/plural.h"
#include "data/text/white_space.h"
#include "pipeline/config/sources.h"
#include "pipeline/evaluate/tasks/cleanup.h"
#include "pipeline/evaluate/tasks/questions.h"

namespace trainyard::tasks {
namespace {

using Texts = std::vector<std::string>;

struct Question {
  std::string origin;
  Item item;  // without its choices
  Texts choices;
  Texts labels;  // with choice_labels
  Json answer;
};

std::string as_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

Texts texts_in(const data::Record& record, const Json& list, const AnySetting& setting) {
  const auto is_text = [](const Json& item) { return item.is_string() || item.is_number(); };
  if (!list.is_array() || list.empty() || !std::ranges::all_of(list, is_text)) {
    record.refuse(fmt::format("{} must lead to a list of strings, but leads to {:.80}", setting.key,
                              list.dump(-1, ' ', /*ensure_ascii=*/true)));
  }
  Texts texts;
  for (const Json& item : list) texts.push_back(as_text(item));
  return texts;
}

data::WantedFields fields_named_in(const TaskSettings& settings) {
  data::WantedFields wanted;
  for (const Json& field : settings.choices.value)  // a lone string too
    wanted.push_back({{field.get<std::string>()}, settings.choices.key});
  if (settings.choice_labels.value.is_string())
    wanted.push_back(
        {{settings.choice_labels.value.get<std::string>()}, settings.choice_labels.key});
  if (settings.answer.has_value()) wanted.push_back({{*settings.answer}, settings.answer.key});
  return wanted;
}

Question read_question(const TaskSettings& settings, const data::Record& record, Item item) {
  Question question{record.origin, std::move(item)};
  Json choices = Json::array();
  if (const Json& named = settings.choices.value; named.is_array()) {
    for (const Json& field : named)
      choices.push_back(Json(record.field(field, settings.choices.key)));
    // In a table, an item with fewer choices leaves cells empty.
    while (!choices.empty() && (choices.back().is_null() || choices.back() == Json("")))
      choices.erase(choices.size() - 1);
  } else {
    choices = Json(record.list(named, settings.choices.key));
  }
  if (const auto empty = std::find(choices.begin(), choices.end(), Json());
      empty != choices.end() && record.columns != nullptr)
    record.refuse(
        fmt::format("choice {} is empty; fix or remove the item", empty - choices.begin() + 1));
  question.choices = texts_in(record, choices, settings.choices);
  if (const Setting<Json>& labels = settings.choice_labels; labels.has_value()) {
    question.labels = texts_in(
        record,
        labels.value.is_array() ? labels.value : Json(record.list(labels.value, labels.key)),
        labels);
    question.labels.resize(std::min(question.labels.size(), question.choices.size()));
  }
  if (settings.answer.has_value())
    question.answer = Json(record.field(*settings.answer, settings.answer.key));
  if (question.answer.is_array() && question.answer.size() == 1)
    question.answer = Json(question.answer[0]);
  return question;
}

void read_labels(const TaskSettings& settings, const Path& labels,
                 std::vector<Question>& questions) {
  Texts lines;
  for (const std::filesystem::path& file : files_of(settings, labels)) {
    lines.emplace_back();
    data::TextFile(shown(file)).read_lines([&](const data::LinePart& part) {
      lines.back() += part.text;
      if (part.ends_line) lines.emplace_back();
    });
  }
  std::erase_if(lines, [](const std::string& line) { return data::trim(line).empty(); });
  if (lines.size() != questions.size()) {
    labels.refuse(fmt::format("{} has {} for {}; do the files belong together?", shown(*labels),
                              data::counted(std::ssize(lines), "label"),
                              data::counted(std::ssize(questions), "item")));
  }
  for (std::size_t index = 0; index < lines.size(); ++index) questions[index].answer = lines[index];
}

// Empty if the answer is not of that kind.
std::optional<std::size_t> read_answer(const Question& question, const std::string& kind) {
  const std::string answer(data::trim(as_text(question.answer)));
  for (std::size_t index = 0; index < question.choices.size(); ++index) {
    const bool fits =
        (kind == "index" &&
         (answer == std::to_string(index) || answer == fmt::format("{}.0", index) ||
          answer == fmt::format("[{}]", index))) ||
        (kind == "letter" && answer.size() == 1 && index < 26 &&
         std::toupper(static_cast<unsigned char>(answer[0])) == 'A' + static_cast<int>(index)) ||
        (kind == "text" && answer == data::trim(question.choices[index])) ||
        (kind == "label" && index < question.labels.size() && answer == question.labels[index]);
    if (fits) return index;
  }
  return std::nullopt;
}

// One kind for the whole file, since "2" may be an index in one item and a choice in the next.
std::vector<std::size_t> read_answers(const TaskSettings& settings,
                                      const std::vector<Question>& questions) {
  Texts kinds{settings.answer_kind.value_or("label")};
  if (kinds[0] == "auto") kinds = {"index", "letter", "text"};
  std::map<std::vector<std::size_t>, std::string> whole_readings;
  std::pair<std::size_t, std::string> furthest{0, fmt::format("{}", fmt::join(kinds, ", "))};
  for (const std::string& kind : kinds) {
    std::vector<std::size_t> answers;
    while (answers.size() < questions.size()) {
      const std::optional<std::size_t> answer = read_answer(questions[answers.size()], kind);
      if (!answer) break;
      answers.push_back(*answer);
    }
    if (answers.size() == questions.size()) whole_readings.emplace(answers, kind);
    if (answers.size() > furthest.first) furthest = {answers.size(), kind};
  }
  if (whole_readings.size() == 1) return whole_readings.begin()->first;
  if (whole_readings.size() > 1) {
    settings.answer_kind.refuse(
        fmt::format("the answers can be read as {} and as {}; set it to one",
                    whole_readings.begin()->second, whole_readings.rbegin()->second));
  }
  const Question& odd = questions[furthest.first];
  throw std::invalid_argument(fmt::format(
      R"({}: the answer {} is none of the {} choices (as {}); fix it, or say what the choices are called, as in {} = ["1", "2"])",
      odd.origin, odd.answer.dump(), odd.choices.size(), furthest.second,
      settings.choice_labels.key));
}

}  // namespace

std::vector<Item> read_multiple_choice(const TaskSettings& settings, const Path& path,
                                       const Path& labels) {
  std::vector<Question> questions;
  read_questions(settings, path, fields_named_in(settings),
                 [&](const data::Record& record, Item&& item) {
                   questions.push_back(read_question(settings, record, std::move(item)));
                 });
  if (labels.has_value()) read_labels(settings, labels, questions);
  std::vector<Item> items;
  for (const std::size_t answer : read_answers(settings, questions)) {
    const Question& question = questions[items.size()];
    Item& item = items.emplace_back(question.item);
    for (const std::string& choice : question.choices)
      item.continuations.push_back(
          " " + clean_up_choice(choice, item.continuations.size(), *settings.cleanup));
    item.answer = answer;
  }
  return items;
}

}  // namespace trainyard::tasks
