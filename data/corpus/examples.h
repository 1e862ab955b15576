#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/corpus/field_template.h"

// Records for supervised fine-tuning (SFT), in which only the responses are trained on.
namespace trainyard::data {

constexpr const char* kAssistant = "assistant";

struct Message {
  std::string role;
  std::string content;
};

// A prompt with its response is a user's message and the assistant's.
struct Example {
  std::vector<Message> messages;
  std::string origin;  // "file:line"
};

// Both templates, or the field.
struct ExampleFormat {
  std::optional<FieldTemplate> prompt;
  std::optional<FieldTemplate> response;
  std::string messages_field;

  [[nodiscard]] Example read(const Record& record) const;
  [[nodiscard]] WantedFields wanted() const;
  [[nodiscard]] std::string fingerprint() const;
};

}  // namespace trainyard::data
