#include "data/corpus/examples.h"

#include <fmt/format.h>

namespace trainyard::data {

Example ExampleFormat::read(const Record& record) const {
  if (prompt) {
    for (const FieldTemplate::Part& part : response->parts()) {
      if (part.is_field && record.field(part.text, "data.response").is_null())
        record.refuse(fmt::format(R"(the response "{}" is null; fix or remove it)", part.text));
    }
    return {{{"user", prompt->fill(record, "data.prompt")},
             {kAssistant, response->fill(record, "data.response")}},
            record.origin};
  }
  Example example{.origin = record.origin};
  const nlohmann::json messages = record.list(messages_field, "data.messages_field");
  for (const nlohmann::json& message : messages) {
    const auto has = [&](const char* name) {
      return message.contains(name) && message[name].is_string();
    };
    if (!messages.is_array() || !has("role") || !has("content")) {
      record.refuse(fmt::format(
          R"("{}" must be a list of objects with the strings "role" and "content"; item {} has no string "{}")",
          messages_field, example.messages.size() + 1, has("role") ? "content" : "role"));
    }
    if (!message.value("tool_calls", nlohmann::json()).empty())
      record.refuse("tool_calls are not supported; write the call into the message's content");
    example.messages.push_back({message["role"], message["content"]});
  }
  if (example.messages.empty() || example.messages.back().role != kAssistant) {
    record.refuse(
        R"(the last message must have the role "assistant", as there is nothing to learn after that; fix or remove it)");
  }
  return example;
}

WantedFields ExampleFormat::wanted() const {
  if (!prompt || !response) return {{{messages_field}, "data.messages_field"}};
  WantedFields fields;
  prompt->add_fields_to(fields, "data.prompt");
  response->add_fields_to(fields, "data.response");
  return fields;
}

std::string ExampleFormat::fingerprint() const {
  return prompt ? nlohmann::json::array({prompt->source(), response->source()}).dump()
                : messages_field;
}

}  // namespace trainyard::data
