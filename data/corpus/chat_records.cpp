#include "data/corpus/chat_records.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "data/corpus/pieces.h"
#include "data/text/json_text.h"
#include "data/text/white_space.h"

namespace trainyard::data {
namespace {

constexpr const char* kCall = "function_call";
constexpr std::array kMediaFields{"image", "images", "audio", "audios", "video", "videos"};

// Any other role is left for the chat template to know.
std::string standard_role(std::string_view spelled) {
  static const std::map<std::string, const char*> aliases{
      {"human", "user"},         {"gpt", kAssistant},   {"bot", kAssistant},
      {"chatbot", kAssistant},   {"model", kAssistant}, {"ai", kAssistant},
      {"chatgpt", kAssistant},   {"bing", kAssistant},  {"bard", kAssistant},
      {"observation", "tool"},   {"function", "tool"},  {"function_response", "tool"},
      {"tool_response", "tool"}, {"tool_call", kCall}};
  std::string role(trim(spelled));
  std::ranges::transform(role, role.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto alias = aliases.find(role);
  return alias == aliases.end() ? role : alias->second;
}

bool is_absent(const RecordJson& value) {
  return value.is_string() ? is_blank(value.get_ref<const std::string&>()) : value.empty();
}

// Tables and ShareGPT hold these as JSON text.
RecordJson parsed_if_text(const Record& record, const RecordJson& value, const std::string& what) {
  try {
    return value.is_string() ? parse_ordered_json(value.get_ref<const std::string&>()) : value;
  } catch (const std::invalid_argument& error) {
    record.refuse(fmt::format("{} is {}; fix or remove it", what, error.what()));
  }
}

// Calls and schemas alike: a list of {"type": "function", "function": {...}}.
RecordJson as_functions(const Record& record, const RecordJson& value, const std::string& what) {
  RecordJson all = parsed_if_text(record, value, what);
  if (all.is_object()) all = RecordJson::array({all});
  if (!all.is_array() || !std::ranges::all_of(all, &RecordJson::is_object))
    record.refuse(what + " must be a list of objects; fix or remove it");
  for (RecordJson& one : all) {
    if (one.contains("function") || !one.contains("name")) continue;
    RecordJson wrapped = RecordJson::object();
    if (one.contains("id")) wrapped["id"] = one["id"];
    one.erase("id");
    one.erase("type");
    wrapped.update({{"type", "function"}, {"function", one}});
    one = std::move(wrapped);
  }
  return all;
}

class MessageReader {
 public:
  MessageReader(const Record& record, const std::string& field, std::size_t number)
      : record_(record), name_(fmt::format(R"(message {} of "{}")", number, field)) {}

  void read(const RecordJson& source, bool trains, Example& example) const {
    const char* role_key = source.contains("from") && is_unset(source, "role") ? "from" : "role";
    const char* content_key =
        source.contains("value") && is_unset(source, "content") ? "value" : "content";
    if (!source.contains(role_key) || !source[role_key].is_string())
      refuse(R"(must be an object with "role" and "content", or with "from" and "value")");
    RecordJson message{{"role", standard_role(source[role_key].get<std::string>())},
                       {"content", nullptr}};
    message.get_ref<RecordJson::object_t&>().reserve(source.size() + 2);  // growing would copy them
    // A table gives each message the keys of all, as nulls.
    for (const auto& [key, value] : source.items()) {
      if (key == role_key || value.is_null()) continue;
      if (key == content_key) {
        message["content"] = text_in(value);
      } else if (key == "weight" || key == "train") {
        trains = is_weighed_in(value) && trains;
      } else if (key == "tool_calls" || key == kCall) {
        if (!is_absent(value))
          message["tool_calls"] = as_functions(record_, value, "the call in " + name_);
      } else if (std::ranges::count(kMediaFields, key) > 0 && !is_absent(value)) {
        refuse_media(key);
      } else {
        message[key] = value;
      }
    }
    if (message["role"] == kCall) {
      message["tool_calls"] =
          as_functions(record_, std::exchange(message["content"], nullptr), "the call in " + name_);
      message["role"] = kAssistant;
    }
    if (message["content"].is_null() && !message.contains("tool_calls"))
      refuse(fmt::format(R"(has no "{}" and no tool call)", content_key));
    example.is_trained.push_back(trains && message["role"] == kAssistant);
    example.messages.push_back(std::move(message));
  }

 private:
  static bool is_unset(const RecordJson& source, const char* key) {
    return !source.contains(key) || source[key].is_null();
  }

  [[nodiscard]] std::string text_in(const RecordJson& content) const {
    if (content.is_string()) return content;
    if (!content.is_array())
      refuse(fmt::format("has a content of type {}, not text", content.type_name()));
    std::string text;
    for (const RecordJson& part : content) {
      const RecordJson type = part.is_object() ? part.value("type", RecordJson("text")) : "text";
      if (type != "text" && type != "input_text" && type != "output_text")
        refuse_media(type.is_string() ? type.get<std::string>() : type.dump());
      const RecordJson& words = part.contains("text") ? part["text"] : part;
      if (!words.is_string()) refuse(R"(has a part without the string "text")");
      text += words.get_ref<const std::string&>();
    }
    return text;
  }

  [[nodiscard]] bool is_weighed_in(const RecordJson& weight) const {
    if (weight == 1 || weight == true) return true;
    if (weight == 0 || weight == false) return false;
    refuse(fmt::format("has the weight {}, but only 0 and 1 are supported", weight.dump()));
  }

  [[noreturn]] void refuse_media(const std::string& kind) const {
    refuse(fmt::format(R"(holds "{}", but only text can be trained on)", kind));
  }
  [[noreturn]] void refuse(const std::string& problem) const {
    record_.refuse(fmt::format("{} {}; fix or remove the record", name_, problem));
  }

  const Record& record_;
  std::string name_;
};

const RecordJson* find_filled(const Record& record, const char* name) {
  const RecordJson* value = record.find(name);
  return value == nullptr || is_absent(*value) ? nullptr : value;
}

void add_system_message(const Record& record, Example& example) {
  if (find_filled(record, "system") == nullptr) return;
  const std::string& text = record.text("system", "");
  if (example.messages[0]["role"] != "system") {
    example.messages.insert(example.messages.begin(),
                            RecordJson{{"role", "system"}, {"content", text}});
    example.is_trained.insert(example.is_trained.begin(), false);
  } else if (example.messages[0]["content"] != text) {
    example.warnings.emplace_back(
        R"(the field "system" is left out, as the chat has a system message of its own)");
  }
}

void add_variables(const Record& record, Example& example) {
  constexpr const char* kVariables = "chat_template_kwargs";
  if (const RecordJson* variables = find_filled(record, kVariables)) {
    example.variables = parsed_if_text(record, *variables, kVariables);
    if (!example.variables.is_object())
      record.refuse(kVariables + std::string(" must be an object"));
  }
  for (const char* name : {"functions", "tools"}) {
    const RecordJson* tools = find_filled(record, name);
    const RecordJson all =
        tools == nullptr ? RecordJson()
                         : as_functions(record, *tools, fmt::format(R"(the field "{}")", name));
    if (!all.empty()) example.variables["tools"] = all;
  }
}

}  // namespace

void add_messages(const Record& record, const std::string& field, bool trains, Example& example) {
  const RecordJson& stored = record.field(field, "data.messages_field");
  const RecordJson from_text = stored.is_array() ? RecordJson() : record.list(field, "");
  const RecordJson& messages = stored.is_array() ? stored : from_text;
  if (!messages.is_array()) {
    record.refuse(fmt::format(
        R"("{}" must be a list of objects with "role" and "content", but is of type {})", field,
        messages.type_name()));
  }
  for (std::size_t index = 0; index < messages.size(); ++index)
    MessageReader(record, field, index + 1).read(messages[index], trains, example);
}

void add_fields_beside_chat(const Record& record, Example& example) {
  add_system_message(record, example);
  add_variables(record, example);
}

void complete_chat(const Record& record, Example& example) {
  for (const char* name : kMediaFields) {
    if (find_filled(record, name) == nullptr) continue;
    record.refuse(fmt::format(
        R"(the record holds "{}", but only text can be trained on; remove that field)", name));
  }
  if (find_filled(record, "rejected") != nullptr && !example.messages.empty() &&
      example.messages.back()["role"] != kAssistant) {
    record.refuse(
        R"(the record is a preference pair; set train.objective = "dpo" if all are, or make "chosen" its last message)");
  }
  if (example.messages.empty() || example.messages.back()["role"] != kAssistant) {
    record.refuse(fmt::format(
        R"(the last message must be the assistant's, as there is nothing to learn after that, but {}; fix or remove it)",
        example.messages.empty() ? "there is none"
                                 : "has the role " + example.messages.back()["role"].dump()));
  }
  if (std::ranges::count(example.is_trained, true) == 0)
    record.refuse(
        "each of the assistant's messages has the weight 0, so there is nothing to learn");
  add_fields_beside_chat(record, example);
}

Example read_named_chat(const Record& record, const std::string& field) {
  Example example{.origin = record.origin};
  add_messages(record, field, /*trains=*/true, example);
  complete_chat(record, example);
  return example;
}

Example read_unanswered_chat(const Record& record, const std::string& field) {
  Example example{.origin = record.origin};
  add_messages(record, field, /*trains=*/false, example);
  while (!example.messages.empty() && example.messages.back()["role"] == kAssistant)
    example.messages.pop_back();
  if (example.messages.empty()) record.refuse("there is no message to answer; fix or remove it");
  example.is_trained.resize(example.messages.size());
  add_fields_beside_chat(record, example);
  return example;
}

WantedField fields_beside_chats() {
  WantedField all{{"system", "tools", "functions", "chat_template_kwargs", "rejected"},
                  "",
                  /*is_optional=*/true};
  all.names.insert(all.names.end(), kMediaFields.begin(), kMediaFields.end());
  return all;
}

}  // namespace trainyard::data
