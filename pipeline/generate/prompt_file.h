#pragma once

#include <filesystem>

#include "pipeline/generate/prompts.h"

namespace trainyard {

struct PromptFile {
  // A prompt as the file has it, and as the model gets it.
  struct Entry {
    data::RecordJson shown;  // text, or a list of messages
    Prompt prompt;
  };

  // Plain text has a prompt on each line. A record has text or messages in "prompt", or messages in
  // "messages" or "conversations". What is wrong throws std::invalid_argument.
  [[nodiscard]] std::vector<Entry> read(const data::Tokenizer& tokenizer) const;

  std::filesystem::path path;
  std::optional<std::string> field_template;  // makes the text from other fields
  bool is_chat = false;                       // text is a user's message
  std::optional<std::string> system;
};

}  // namespace trainyard
