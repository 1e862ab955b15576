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
  }
}

// A list of messages, one message, or its text.
Example messages_in(const Record& record, const char* name, const char* role) {
  Example example{.origin = record.origin};
  if (const RecordJson& value = record.field(name, "data.messages_field"); value.is_object()) {
    add_messages({{{name, RecordJson::array({value})}}, record.origin}, name, true, example);
  } else if (holds_messages(record, name)) {
    add_messages(record, name, true, example);
  } else {
    example.add(role, text_in(record, name));
  }
  return example;
}

Example read_prompt(const Record& record, const char* field) {
  if (field == nullptr) return {};
  if (std::string_view(field) != "instruction") return messages_in(record, field, "user");
  Example prompt;
  add_alpaca_prompt(record, prompt);
  return prompt;
}

// Many datasets repeat the prompt in both responses, or the chosen response in the prompt's field.
void put_before(std::vector<RecordJson> prompt, const RecordJson& last_chosen, Example& side) {
  if (!prompt.empty() && prompt.back() == last_chosen) prompt.pop_back();
  if (side.messages.front()["role"] != kAssistant) return;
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
    if (has(record, name)) return name;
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
  const bool has_prompt = has(record, "prompt");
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
