#include "data/corpus/examples.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/corpus/records.h"

namespace trainyard::data {

Example ExampleFormat::read(const Record& record) const {
  if (prompt) {
    return {{{"user", prompt->fill(record, "data.prompt")},
             {kAssistant, response->fill(record, "data.response")}},
            record.origin};
  }
  Example example{.origin = record.origin};
  const nlohmann::json& messages = record.field(messages_field, "data.messages_field");
  for (const nlohmann::json& message : messages) {
    const auto has = [&](const char* name) {
      return message.contains(name) && message[name].is_string();
    };
    if (!messages.is_array() || !has("role") || !has("content")) {
      record.refuse(fmt::format(
          R"("{}" must be a list of objects with the strings "role" and "content"; item {} is not)",
          messages_field, example.messages.size() + 1));
    }
    if (!message.value("tool_calls", nlohmann::json()).empty())
      record.refuse("tool_calls are not supported; write the call into the message's content");
    example.messages.push_back({message["role"], message["content"]});
  }
  if (std::ranges::count(example.messages, kAssistant, &Message::role) == 0) {
    record.refuse(
        R"(no message has the role "assistant", so there is nothing to learn; mend or remove it)");
  }
  return example;
}

std::string ExampleFormat::fingerprint() const {
  return prompt ? nlohmann::json::array({prompt->source(), response->source()}).dump()
                : messages_field;
}

}  // namespace trainyard::data
