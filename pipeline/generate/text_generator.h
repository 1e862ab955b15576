#pragma once

#include "pipeline/generate/generator.h"
#include "pipeline/generate/prompts.h"

namespace trainyard {

struct TextOptions {
  SamplingOptions sampling;
  std::vector<std::string> stop;  // the text ends before the first of these
};

struct Generated {
  std::string text;  // without the prompt
  std::vector<data::Token> tokens;
  std::string stop = "max_tokens";  // or "end_of_text", or "stop_string"
};

// Both get the index of the prompt.
struct TextListener {
  std::function<void(std::size_t, const std::string&)> on_text = [](auto, const auto&) {};
  std::function<void(std::size_t, const Generated&)> on_end = [](auto, const auto&) {};
};

// Decodes what a Generator draws, and ends each text at a stop token or a stop string.
class TextGenerator {
 public:
  TextGenerator(const models::LanguageModel& model, data::Tokenizer tokenizer, double free_bytes);

  std::vector<Generated> generate(std::span<const Prompt> prompts, const TextOptions& options,
                                  const TextListener& listener = {});
  Generated generate(const Prompt& prompt, const TextOptions& options,
                     const TextListener& listener = {});

 private:
  data::Tokenizer tokenizer_;
  std::int64_t embeddings_;
  std::int64_t context_;
  Generator generator_;
};

}  // namespace trainyard
