#include "data/corpus/layouts.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/corpus/chat_records.h"
#include "data/corpus/layout_fields.h"
#include "data/corpus/preferences.h"

namespace trainyard::data {
namespace {

bool is_pair(const Record& record) {
  return has(record, "prompt") && record.find("completion") != nullptr;
}

// Also with null fields, which reading then names.
bool is_alpaca(const Record& record) {
  return record.find("instruction") != nullptr && record.find("output") != nullptr &&
         (has(record, "instruction") || !is_pair(record));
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

Layout layout_of_preference(const Record& record, bool prompt_as_chat) {
  const bool is_plain = !prompt_as_chat && is_plain_preference(record);
  WantedField used{{"chosen", "rejected"}, ""};
  if (const char* prompt = prompt_field_of(record)) used.names.emplace_back(prompt);
  if (used.is_in("instruction")) used.names.insert(used.names.end(), {"input", "history"});
  Layout layout = layout_with(
      record, fmt::format("preference pairs of {}, by DPO", is_plain ? "plain text" : "messages"),
      used, is_plain);
  layout.format.holds_pairs = true;
  layout.may_lack_prompt =
      is_plain && prompt_field_of(record) == nullptr && !layout.unused_fields.empty();
  return layout;
}

std::optional<Layout> layout_of(const Record& record, const LayoutHints& hints) {
  const bool prompt_as_chat = hints.prompt_as_chat;
  if (hints.may_hold_pairs && is_preference(record))
    return layout_of_preference(record, prompt_as_chat);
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
                                       const ReadOptions& options, const LayoutHints& hints) {
  struct Enough {};
  std::optional<Layout> layout;
  int records_left = 100;
  const auto look_at = [&](const Record& record) {
    layout = layout_of(record, hints);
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
    add_alpaca_prompt(record, example);
    example.add(kAssistant, text_in(record, "output"));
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
  first.names.insert(first.names.end(), {"instruction", "prompt", "chosen"});
  return {first,
          {{"input", "output", "history", "completion", "label", "rejected", "question"},
           "",
           /*is_optional=*/true}};
}

}  // namespace trainyard::data
