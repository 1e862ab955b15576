#include "data/corpus/examples.h"

#include <fmt/format.h>

#include "data/corpus/chat_records.h"
#include "data/corpus/layouts.h"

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
  return all;
}

Example ExampleFormat::read(const Record& record, LackingFields& lacking) const {
  if (!prompt || !response) {
    return messages_field.empty() ? read_any_layout(record)
                                  : read_named_chat(record, messages_field);
  }
  for (const FieldTemplate::Part& part : response->parts()) {
    if (part.is_field && record.field(part.text, "data.response").is_null())
      record.refuse(fmt::format(R"(the response "{}" is null; fix or remove it)", part.text));
  }
  Example example{.origin = record.origin};
  example.add("user", fill_prompt(*prompt, record, lacking));
  example.add(kAssistant, response->fill(record, "data.response"));
  return example;
}

WantedFields ExampleFormat::wanted() const {
  if (!prompt || !response) {
    WantedFields fields = fields_of_layouts();
    if (!messages_field.empty()) fields = {{{messages_field}, "data.messages_field"}};
    fields.push_back(fields_beside_chats());
    return fields;
  }
  WantedFields fields;
  prompt->add_fields_to(fields, "data.prompt");
  response->add_fields_to(fields, "data.response");
  return fields;
}

std::string ExampleFormat::fingerprint() const {
  if (!prompt || !response) return messages_field;
  nlohmann::json parts = nlohmann::json::array({prompt->source(), response->source()});
  if (prompt_as_chat) parts.push_back("as a chat");
  return parts.dump();
}

}  // namespace trainyard::data
