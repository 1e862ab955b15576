#include "data/corpus/layouts.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "data/corpus/chat_records.h"

namespace trainyard::data {
namespace {

constexpr std::array kChatFields{"messages", "conversations", "conversation"};

// A table has a null where its JSON Lines twin has nothing.
bool has(const Record& record, const char* name) {
  const RecordJson* value = record.find(name);
  return value != nullptr && !value->is_null();
}

const char* chat_field_of(const Record& record) {
  const auto* found =
      std::ranges::find_if(kChatFields, [&](const char* name) { return has(record, name); });
  return found == kChatFields.end() ? nullptr : *found;
}

bool is_pair(const Record& record) {
  return has(record, "prompt") && record.find("completion") != nullptr;
}

// Also with null fields, which reading then names.
bool is_alpaca(const Record& record) {
  return record.find("instruction") != nullptr && record.find("output") != nullptr &&
         (has(record, "instruction") || !is_pair(record));
}

// In a CSV cell they are JSON text.
bool holds_messages(const Record& record, const char* name) {
  const RecordJson& value = record.field(name, "");
  if (!value.is_string() || record.columns == nullptr) return value.is_array();
  const auto& text = value.get_ref<const std::string&>();
  return text.starts_with("[{") && text.find("\"role\"") != std::string::npos &&
         RecordJson::accept(text);
}

std::string text_in(const Record& record, const char* name) {
  if (!has(record, name))
    record.refuse(fmt::format(R"(the field "{}" is {}; fix or remove it)", name,
                              record.columns == nullptr ? "null" : "empty"));
  return FieldTemplate::Part{name, true}.fill(record, "");
}

void add_alpaca(const Record& record, Example& example) {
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
  example.add(kAssistant, text_in(record, "output"));
}

void add_side_of_pair(const Record& record, const char* name, const char* role, Example& example) {
  if (holds_messages(record, name)) {
    add_messages(record, name, /*trains=*/std::string_view(role) == kAssistant, example);
  } else {
    example.add(role, text_in(record, name));
  }
}

Layout layout_with(const Record& record, std::string description, WantedField used,
                   bool is_plain = false) {
  Layout layout{std::move(description),
                {.is_recognized = true},
                record.names(),
                record.find("text") != nullptr};
  if (is_plain) {
    layout.format.prompt.emplace("{prompt}");
    layout.format.response.emplace("{completion}");
  } else {
    used.names.insert(used.names.end(), {"system", "tools", "functions", "chat_template_kwargs"});
  }
  std::erase_if(layout.unused_fields, [&](const std::string& name) { return used.is_in(name); });
  return layout;
}

std::optional<Layout> layout_of(const Record& record, bool prompt_as_chat) {
  if (const char* field = chat_field_of(record)) {
    const char* kind = std::string_view(field) == "conversations" ? "ShareGPT chats" : "chats";
    return layout_with(record, fmt::format(R"({} in "{}")", kind, field), {{field}, ""});
  }
  if (is_alpaca(record))
    return layout_with(record, "Alpaca records",
                       {{"instruction", "input", "output", "history"}, ""});
  if (!is_pair(record)) return std::nullopt;
  const bool is_plain =
      !prompt_as_chat && !holds_messages(record, "prompt") && !holds_messages(record, "completion");
  return layout_with(
      record,
      fmt::format(R"({} in "prompt" and "completion")", is_plain ? "plain text" : "messages"),
      {{"prompt", "completion"}, ""}, is_plain);
}

}  // namespace

std::optional<Layout> recognize_layout(const std::filesystem::path& file,
                                       const ReadOptions& options, bool prompt_as_chat) {
  struct Enough {};
  std::optional<Layout> layout;
  int records_left = 100;
  const auto look_at = [&](const Record& record) {
    layout = layout_of(record, prompt_as_chat);
    if (layout || record.find("text") != nullptr || --records_left == 0) throw Enough{};
  };
  WantedFields wanted = fields_of_layouts();
  wanted[0].names.emplace_back("text");
  try {
    read_records(TextFile(file, options.decoding),
                 {options.format_for(file), wanted, options.quoted_cells},
                 {look_at, [](const BadRecord&) {}});
  } catch (const Enough&) {
    return layout;
  } catch (const std::invalid_argument&) {
    return std::nullopt;  // reading it as text says what is wrong
  }
  return std::nullopt;
}

void refuse_if_undesirable(const Record& record) {
  const RecordJson* label = record.find("label");
  if (label != nullptr && (*label == false || *label == "false" || *label == "False"))
    record.refuse(R"("label" is false, which marks a response not to learn; remove the record)");
}

Example read_any_layout(const Record& record) {
  Example example{.origin = record.origin};
  if (const char* field = chat_field_of(record)) {
    add_messages(record, field, /*trains=*/true, example);
  } else if (is_alpaca(record)) {
    add_alpaca(record, example);
  } else if (is_pair(record)) {
    add_side_of_pair(record, "prompt", "user", example);
    add_side_of_pair(record, "completion", kAssistant, example);
  } else {
    record.refuse(
        R"(the first records are examples, but this one has no "messages" or "conversations", no "instruction" with "output", and no "prompt" with "completion"; fix or remove it)");
  }
  complete_chat(record, example);
  return example;
}

WantedFields fields_of_layouts() {
  WantedField first{{kChatFields.begin(), kChatFields.end()}, "data.messages_field"};
  first.names.insert(first.names.end(), {"instruction", "prompt"});
  return {first, {{"input", "output", "history", "completion", "label"}, "", /*is_optional=*/true}};
}

}  // namespace trainyard::data
