#include "data/corpus/preferences.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/corpus/chat_records.h"
#include "data/corpus/layout_fields.h"

namespace trainyard::data {
namespace {

void require_both_sides(const Record& record) {
  for (const char* name : {"chosen", "rejected"}) {
    if (!has(record, name))
      record.refuse(fmt::format(R"(the preference pair has no "{}"; fix or remove it)", name));
    if (record.field(name, "").is_primitive() && !record.field(name, "").is_string())
      record.refuse(
          fmt::format(R"("{}" must hold the response itself, as text or messages, but is {})", name,
                      record.field(name, "").dump()));
  }
}

// A list of messages, one message, or its text.
Example messages_in(const Record& record, const char* name, const char* role) {
  Example example{.origin = record.origin};
  RecordJson value = record.field(name, "data.messages_field");
  if (!value.is_object() && !holds_messages(record, name)) {
    example.add(role, text_in(record, name));
    return example;
  }
  if (value.is_object()) value = RecordJson::array({value});
  if (value.is_string() && value.get<std::string>().starts_with('{'))
    value = "[" + value.get<std::string>() + "]";
  add_messages({{{name, value}}, record.origin}, name, /*trains=*/true, example);
  return example;
}

Example read_prompt(const Record& record, const char* field) {
  Example prompt;
  if (field == nullptr) return prompt;
  if (std::ranges::count(kChatFields, std::string_view(field)) > 0) {
    add_messages(record, field, /*trains=*/false, prompt);
  } else if (std::string_view(field) == "instruction") {
    add_alpaca_prompt(record, prompt);
  } else {
    prompt = messages_in(record, field, "user");
  }
  return prompt;
}

// Many datasets repeat the prompt in both responses, or the chosen response in the prompt's field.
void put_before(std::vector<RecordJson> prompt, const RecordJson& last_chosen, Example& side) {
  if (!prompt.empty() && prompt.back() == last_chosen) prompt.pop_back();
  if (side.messages.front()["role"] != kAssistant) {
    prompt.erase(std::ranges::find_first_of(prompt, side.messages), prompt.end());
    if (!prompt.empty() && prompt.back()["role"] == "user") {
      side.warnings.emplace_back(
          "the prompt's field is left out, as the responses start with a different prompt");
      return;
    }
  }
  side.messages.insert(side.messages.begin(), prompt.begin(), prompt.end());
  side.is_trained.insert(side.is_trained.begin(), prompt.size(), false);
}

// To the last white space that they share, so that no word is cut.
std::size_t common_words(const std::string& a, const std::string& b) {
  const std::string_view common(a.begin(), std::ranges::mismatch(a, b).in1);
  const std::size_t space = common.find_last_of(" \n");
  return space == std::string_view::npos ? 0 : space;
}

}  // namespace

bool is_preference(const Record& record) {
  return has(record, "chosen") && has(record, "rejected");
}

const char* prompt_field_of(const Record& record) {
  if (const char* field = chat_field_of(record)) return field;
  for (const char* name : {"prompt", "instruction", "question", "input"}) {
    if (has(record, name) && record.field(name, "") != RecordJson(std::string())) return name;
  }
  return nullptr;
}

bool is_plain_preference(const Record& record) {
  const char* prompt = prompt_field_of(record);
  return record.field("chosen", "").is_string() && !holds_messages(record, "chosen") &&
         (prompt == nullptr ||
          (std::string_view(prompt) == "prompt" && !holds_messages(record, prompt)));
}

Example read_plain_preference(const Record& record) {
  require_both_sides(record);
  if (!is_plain_preference(record)) {
    record.refuse(
        "the first pair is plain text, but this one is a chat; set data.prompt_as_chat = true, or "
        "remove it");
  }
  const std::string chosen = text_in(record, "chosen");
  const std::string rejected = text_in(record, "rejected");
  const bool has_prompt = prompt_field_of(record) != nullptr;
  const std::size_t common = has_prompt ? 0 : common_words(chosen, rejected);
  if (!has_prompt && common == 0) {
    record.refuse(
        R"(the pair has no "prompt", and "chosen" and "rejected" do not start with one; if it is in another field, set train.objective = "dpo", data.prompt and data.response)");
  }
  const auto with_prompt = [&](const std::string& text) {
    Example side{.origin = record.origin};
    side.add("user", has_prompt ? text_in(record, "prompt") : text.substr(0, common));
    side.add(kAssistant, text.substr(common));
    return side;
  };
  return paired(with_prompt(chosen), with_prompt(rejected));
}

Example read_chat_preference(const Record& record, const char* prompt_field) {
  require_both_sides(record);
  if (is_plain_preference(record) && prompt_field == nullptr) {
    record.refuse(
        R"(the pair is two strings without a "prompt", which cannot be put into a chat; add that field, or train on plain text, without data.prompt_as_chat)");
  }
  const Example prompt = read_prompt(record, prompt_field);
  Example chosen = messages_in(record, "chosen", kAssistant);
  Example rejected = messages_in(record, "rejected", kAssistant);
  for (Example* side : {&chosen, &rejected}) {
    if (side->messages.empty() || side->messages.back()["role"] != kAssistant)
      record.refuse(
          R"("chosen" and "rejected" must each end with the assistant's message; fix or remove the pair)");
    put_before(prompt.messages, chosen.messages.back(), *side);
  }
  const std::ptrdiff_t common =
      std::mismatch(chosen.messages.begin(), chosen.messages.end() - 1, rejected.messages.begin(),
                    rejected.messages.end() - 1)
          .first -
      chosen.messages.begin();
  for (Example* side : {&chosen, &rejected}) {
    if (common == 0 || side->messages[common - 1]["role"] == kAssistant ||
        side->messages[common]["role"] != kAssistant)
      record.refuse(
          R"("chosen" and "rejected" must answer the same prompt, whose last message is not the assistant's; fix or remove the pair)");
    std::fill_n(side->is_trained.begin(), common, false);
    complete_chat(record, *side);
  }
  return paired(std::move(chosen), std::move(rejected));
}

Example paired(Example chosen, Example rejected) {
  if (chosen.messages == rejected.messages)
    chosen.warnings.emplace_back(
        "the chosen response equals the rejected one, which teaches nothing");
  chosen.rejected = std::make_shared<Example>(std::move(rejected));
  return chosen;
}

}  // namespace trainyard::data
