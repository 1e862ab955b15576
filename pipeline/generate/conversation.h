#pragma once

#include "pipeline/generate/text_generator.h"

namespace trainyard {

// A chat with a model. Each turn reads only the tokens that the turn before has not.
class Conversation {
 public:
  Conversation(const models::LanguageModel& model, const data::Tokenizer& tokenizer,
               double free_bytes, const std::optional<std::string>& system);

  // When the context fills up, the model no longer sees the oldest turns.
  Generated answer(std::string message, TextOptions options, const TextListener& listener);
  // Keeps only the system message.
  void clear();

  [[nodiscard]] const std::vector<data::RecordJson>& messages() const { return chat_.messages; }

 private:
  [[nodiscard]] Prompt next_prompt() const;

  data::Tokenizer tokenizer_;
  data::ChatTemplate template_;
  TextGenerator generator_;
  std::int64_t context_;
  data::Example chat_;
  std::int64_t system_messages_;
  std::int64_t forgotten_messages_ = 0;  // they follow the system message
};

}  // namespace trainyard
