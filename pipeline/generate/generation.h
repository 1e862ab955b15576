#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/tokenizer/tokenizer.h"
#include "pipeline/generate/sampling.h"

namespace trainyard {

namespace models {
class LanguageModel;
}

struct Prompt {
  std::string text;
  bool is_chat = false;  // a user's message for the chat template, else text to continue
  std::optional<std::string> system;
};

struct Generated {
  std::string text;  // without the prompt
  std::vector<data::Token> tokens;
  bool ended = false;  // the model chose EOS
};

using TextSink = std::function<void(const std::string&)>;

// Past the context, the model goes on from the latest half of it. `sink` gets the text as it comes.
Generated generate(const models::LanguageModel& model, const data::Tokenizer& tokenizer,
                   const Prompt& prompt, const SamplingOptions& options, const TextSink& sink = {});

}  // namespace trainyard
