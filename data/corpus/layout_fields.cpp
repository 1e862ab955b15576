#include "data/corpus/layout_fields.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/corpus/pieces.h"
#include "data/text/regex.h"

namespace trainyard::data {

bool has(const Record& record, const char* name) {
  const RecordJson* value = record.find(name);
  return value != nullptr && !value->is_null();
}

const char* chat_field_of(const Record& record) {
  const auto* found =
      std::ranges::find_if(kChatFields, [&](const char* name) { return has(record, name); });
  return found == kChatFields.end() ? nullptr : *found;
}

bool holds_messages(const Record& record, const char* name) {
  const RecordJson& value = record.field(name, "");
  if (!value.is_string() || record.columns == nullptr) return value.is_array();
  static const Regex message(
      R"((?s)\s*\[?\s*\{(?=.*?["'](?:role|from)["']\s*:)(?=.*?["'](?:content|value|tool_calls)["']\s*:).*\}\s*\]?\s*)");
  return message.matches(value.get_ref<const std::string&>());
}

std::string text_in(const Record& record, const char* name) {
  if (!has(record, name))
    record.refuse(fmt::format(R"(the field "{}" is {}; fix or remove it)", name,
                              record.columns == nullptr ? "null" : "empty"));
  return FieldTemplate::Part{name, true}.fill(record, "");
}

void add_alpaca_prompt(const Record& record, Example& example) {
  const RecordJson history = has(record, "history") ? record.list("history", "") : RecordJson();
  for (const RecordJson& pair :
       history.is_string() && is_blank(history.get<std::string>()) ? RecordJson() : history) {
    if (!pair.is_array() || pair.size() != 2 || !std::ranges::all_of(pair, &RecordJson::is_string))
      record.refuse(R"("history" must be a list of [instruction, output] pairs; fix or remove it)");
    example.add("user", pair[0]);
    example.add(kAssistant, pair[1]);
  }
  const std::string instruction = text_in(record, "instruction");
  const std::string input = has(record, "input") ? text_in(record, "input") : "";
  example.add("user", instruction + (instruction.empty() || input.empty() ? "" : "\n") + input);
}

}  // namespace trainyard::data
