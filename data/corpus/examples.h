#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/corpus/field_template.h"

// Records for supervised fine-tuning (SFT), in which only the responses are trained on.
namespace trainyard::data {

constexpr const char* kAssistant = "assistant";

// A chat as transformers' apply_chat_template takes it. A prompt with its response is a user's
// message and the assistant's.
struct Example {
  // Objects with a "role", and a "content" that is a string, or null beside "tool_calls".
  std::vector<RecordJson> messages;
  std::vector<bool> is_trained;                 // by message
  RecordJson variables = RecordJson::object();  // for the template, such as its "tools"
  std::string origin;                           // "file:line"
  std::vector<std::string> warnings;            // of what the record holds beside
  std::shared_ptr<Example> rejected =
      nullptr;  // in a preference pair, where this one is the chosen

  void add(const char* role, std::string content);
  // What tells it from other examples, for the validation split and duplicates.
  [[nodiscard]] std::string text() const;
};

// The fields of data.prompt that a record may lack, as long as another one has them. Each has the
// error to give if none does, which is empty once one has.
using LackingFields = std::map<std::string, std::string>;

// Both templates, or the field, or with neither any of the usual layouts.
struct ExampleFormat {
  std::optional<FieldTemplate> prompt;
  std::optional<FieldTemplate> response;
  std::string messages_field;
  bool prompt_as_chat = false;
  bool is_recognized = false;  // from the records, with no setting
  bool holds_pairs = false;    // for DPO; the response's template has {chosen} in it

  // Whether the examples go through a chat template.
  [[nodiscard]] bool is_chat() const { return !prompt || prompt_as_chat; }
  [[nodiscard]] Example read(const Record& record, LackingFields& lacking) const;
  [[nodiscard]] WantedFields wanted() const;
  [[nodiscard]] std::string fingerprint() const;
};

}  // namespace trainyard::data
