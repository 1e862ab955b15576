#include "data/corpus/examples.h"

#include <fmt/format.h>

#include "data/corpus/chat_records.h"
#include "data/corpus/layouts.h"
#include "data/corpus/preferences.h"
#include "data/text/regex.h"

namespace trainyard::data {
namespace {

// A field that the record lacks is empty, as a null is, unless it lacks them all.
std::string fill_prompt(const FieldTemplate& prompt, const Record& record, LackingFields& lacking) {
  const bool has_any = std::ranges::any_of(prompt.parts(), [&](const FieldTemplate::Part& part) {
    return part.is_field && record.find(part.text) != nullptr;
  });
  std::string text;
  for (const FieldTemplate::Part& part : prompt.parts()) {
    if (!part.is_field || !has_any || record.find(part.text) != nullptr) {
      text += part.fill(record, "data.prompt");
      if (part.is_field) lacking[part.text].clear();
    } else if (!lacking.contains(part.text)) {
      lacking[part.text] = record.origin + ": " + record.lack_of({{part.text}, "data.prompt"});
    }
  }
  return text;
}

Example read_pair(const FieldTemplate& prompt, const FieldTemplate& response, const Record& record,
                  LackingFields& lacking) {
  for (const FieldTemplate::Part& part : response.parts()) {
    if (part.is_field && record.field(part.text, "data.response").is_null())
      record.refuse(fmt::format(R"(the response "{}" is {}; fix or remove it)", part.text,
                                record.columns == nullptr ? "null" : "empty"));
  }
  Example example{.origin = record.origin};
  example.add("user", fill_prompt(prompt, record, lacking));
  example.add(kAssistant, response.fill(record, "data.response"));
  return example;
}

FieldTemplate for_rejected(const FieldTemplate& response) {
  return FieldTemplate(replace_all(response.source(), "{chosen}", "{rejected}"));
}

Example read_preference(const ExampleFormat& format, const Record& record, LackingFields& lacking) {
  if (!format.prompt || !format.response) {
    return read_chat_preference(
        record, format.is_recognized ? prompt_field_of(record) : format.messages_field.c_str());
  }
  if (format.is_recognized) return read_plain_preference(record);
  Example chosen = read_pair(*format.prompt, *format.response, record, lacking);
  return paired(std::move(chosen),
                read_pair(*format.prompt, for_rejected(*format.response), record, lacking));
}

}  // namespace

void Example::add(const char* role, std::string content) {
  RecordJson& message = messages.emplace_back(RecordJson{{"role", role}, {"content", nullptr}});
  message["content"] = std::move(content);
  is_trained.push_back(message["role"] == kAssistant);
}

std::string Example::text() const {
  std::string all;
  for (const RecordJson& message : messages) {
    if (message["content"].is_string()) all += message["content"].get_ref<const std::string&>();
    if (message.contains("tool_calls")) all += message["tool_calls"].dump();
    all += '\n';
  }
  if (rejected) all += rejected->text();
  return all;
}

Example ExampleFormat::read(const Record& record, LackingFields& lacking) const {
  if (is_recognized && !holds_pairs) refuse_if_undesirable(record);
  Example example = holds_pairs              ? read_preference(*this, record, lacking)
                    : prompt && response     ? read_pair(*prompt, *response, record, lacking)
                    : messages_field.empty() ? read_any_layout(record)
                                             : read_named_chat(record, messages_field);
  for (std::size_t index = 0; index < example.messages.size(); ++index) {
    const RecordJson& message = example.messages[index];
    if (example.is_trained[index] && message["content"].is_string() &&
        message["content"].get_ref<const std::string&>().empty() && !message.contains("tool_calls"))
      example.warnings.emplace_back("a response is empty, which teaches the model to say nothing");
  }
  return example;
}

WantedFields ExampleFormat::wanted() const {
  if (!prompt || !response || (holds_pairs && is_recognized)) {
    WantedFields fields = fields_of_layouts();
    if (!messages_field.empty()) fields = {{{messages_field}, "data.messages_field"}};
    if (holds_pairs) fields.push_back({{"chosen"}, "train.objective"});
    fields.push_back(fields_beside_chats());
    return fields;
  }
  WantedFields fields;
  if (is_recognized) fields = fields_of_layouts();
  prompt->add_fields_to(fields, "data.prompt");
  response->add_fields_to(fields, "data.response");
  if (holds_pairs) for_rejected(*response).add_fields_to(fields, "data.response");
  return fields;
}

std::string ExampleFormat::fingerprint() const {
  const std::string kind = holds_pairs ? "\npairs" : "";
  if (!prompt || !response) return messages_field + kind;
  nlohmann::json parts = nlohmann::json::array({prompt->source(), response->source()});
  if (prompt_as_chat) parts.push_back("as a chat");
  if (is_recognized) parts.push_back("recognized");
  return parts.dump() + kind;
}

}  // namespace trainyard::data
