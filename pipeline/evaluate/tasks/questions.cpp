#include "pipeline/evaluate/tasks/questions.h"

#include <fmt/format.h>

#include "data/corpus/field_template.h"
#include "data/corpus/records.h"
#include "data/text/log_once.h"
#include "data/text/white_space.h"
#include "pipeline/config/sources.h"
#include "pipeline/evaluate/tasks/cleanup.h"

namespace trainyard::tasks {
namespace {

// A list holds several right answers.
std::vector<std::string> answers_in(const data::Record& record, const Text& field) {
  const data::RecordJson& value = record.field(*field, field.key);
  std::vector<std::string> answers;
  for (const data::RecordJson& one : value.is_array() ? value : data::RecordJson::array({value})) {
    const std::string text = one.is_string() ? one.get<std::string>() : one.dump();
    if (one.is_null() || one.is_structured() || data::trim(text).empty()) {
      answers.clear();
      break;
    }
    answers.push_back(" " + text);
  }
  if (answers.empty()) {
    record.refuse(
        fmt::format("the answer is {:.80}, but must be text, a number or a list of them; fix or "
                    "remove the item",
                    value.dump(-1, ' ', /*ensure_ascii=*/true)));
  }
  return answers;
}

}  // namespace

void read_questions(const TaskSettings& settings, const Path& path, data::WantedFields wanted,
                    const std::function<void(const data::Record&, Item&&)>& take) {
  const data::FieldTemplate prompt(*settings.prompt);
  const data::FieldTemplate description(settings.description.value_or(""));
  data::WantedFields all;
  prompt.add_fields_to(all, settings.prompt.key);
  description.add_fields_to(all, settings.description.key);
  std::ranges::move(wanted, std::back_inserter(all));
  const auto read = [&](data::Record&& record) {
    prepare_record(record, *settings.cleanup);
    take(record, {.prompt = clean_up(prompt.fill(record, settings.prompt.key), *settings.cleanup),
                  .description = description.fill(record, settings.description.key)});
  };
  for (const std::filesystem::path& name : files_of(settings, path)) {
    const data::TextFile file(shown(name));
    data::read_records(file, {data::format_of(file), all}, {.take = read, .note = warn_once});
  }
}

std::vector<Item> read_open_questions(const TaskSettings& settings, const Path& path) {
  data::WantedFields wanted;
  if (settings.answer.has_value()) wanted.push_back({{*settings.answer}, settings.answer.key});
  if (settings.scorer.has_value()) wanted.push_back(data::WantedField::all_others());
  std::vector<Item> items;
  read_questions(settings, path, wanted, [&](const data::Record& record, Item&& item) {
    if (settings.answer.has_value()) item.continuations = answers_in(record, settings.answer);
    if (settings.scorer.has_value()) item.record = record.fields.dump();
    items.push_back(std::move(item));
  });
  return items;
}

}  // namespace trainyard::tasks
