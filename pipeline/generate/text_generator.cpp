#include "pipeline/generate/text_generator.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "data/text/plural.h"
#include "models/layers/language_model.h"

namespace trainyard {
namespace {

// One sequence's text as it grows.
class Response {
 public:
  Response(const data::Tokenizer& tokenizer, const Prompt& prompt, const TextOptions& options)
      : tokenizer_(tokenizer), options_(options), stream_(tokenizer) {
    if (!prompt.is_continued) return;
    for (const data::Token token : prompt.tokens) stream_.push(token);
  }

  void add(data::Token token) {
    if (tokenizer_.stops_at(token)) {
      end("end_of_text");
      return;
    }
    generated_.tokens.push_back(token);
    generated_.text += stream_.push(token);
    std::size_t stop_at = std::string::npos;
    for (const std::string& stop : options_.stop)
      stop_at = std::min(stop_at, generated_.text.find(stop, settled_));
    if (stop_at != std::string::npos) {
      stream_.finish();
      generated_.text.resize(stop_at);
      end("stop_string");
    } else if (std::ranges::count(options_.stop, tokenizer_.spelling_of(token)) > 0) {
      end("stop_string");  // a special token, which decodes to nothing
    } else if (std::ssize(generated_.tokens) == options_.sampling.max_tokens) {
      end("max_tokens");
    }
  }

  // The text since the last call, without an end that may yet become a stop string.
  std::string settle() {
    const std::string_view text = generated_.text;
    const auto may_start_stop = [&](std::size_t at) {
      return !has_ended_ && std::ranges::any_of(options_.stop, [&](std::string_view stop) {
        return stop.starts_with(text.substr(at));
      });
    };
    const std::size_t first = settled_;
    while (settled_ < text.size() && !may_start_stop(settled_)) ++settled_;
    return std::string(text.substr(first, settled_ - first));
  }

  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] const Generated& generated() const { return generated_; }

 private:
  void end(const char* reason) {
    generated_.text += stream_.finish();
    generated_.stop = reason;
    has_ended_ = true;
  }

  const data::Tokenizer& tokenizer_;
  const TextOptions& options_;
  data::TextStream stream_;
  Generated generated_;
  std::size_t settled_ = 0;
  bool has_ended_ = false;
};

void warn_of_cut_prompts(std::span<const Prompt> prompts, std::int64_t context) {
  const std::int64_t cut = std::ranges::count_if(
      prompts, [&](const Prompt& prompt) { return std::ssize(prompt.tokens) > context; });
  if (cut == 0) return;
  spdlog::warn("the model sees only the last {} tokens of {}, as that is its context", context,
               prompts.size() == 1 ? "the prompt" : data::counted(cut, "prompt"));
}

}  // namespace

// Either the tokenizer or the embedding may be the larger.
TextGenerator::TextGenerator(const models::LanguageModel& model, data::Tokenizer tokenizer,
                             double free_bytes)
    : tokenizer_(std::move(tokenizer)),
      embeddings_(model.spec().vocabulary),
      context_(model.spec().context),
      generator_(model, std::min(tokenizer_.size(), embeddings_), free_bytes) {}

std::vector<Generated> TextGenerator::generate(std::span<const Prompt> prompts,
                                               const TextOptions& options,
                                               const TextListener& listener) {
  std::vector<Generator::Tokens> tokens;
  std::vector<Response> responses;
  for (const Prompt& prompt : prompts) {
    tokenizer_.require_embedding(
        std::ranges::max(prompt.tokens), embeddings_,
        prompts.size() == 1 ? "the prompt" : "prompt " + std::to_string(tokens.size() + 1));
    tokens.push_back(prompt.tokens);
    responses.emplace_back(tokenizer_, prompt, options);
  }
  warn_of_cut_prompts(prompts, context_);
  generator_.run(tokens, options.sampling, [&](std::size_t index, data::Token token) {
    Response& response = responses[index];
    response.add(token);
    listener.on_text(index, response.settle());
    if (response.has_ended()) listener.on_end(index, response.generated());
    return !response.has_ended();
  });
  std::vector<Generated> all;
  for (const Response& response : responses) {
    if (!response.has_ended())
      listener.on_end(all.size(), response.generated());  // max_tokens is 0
    all.push_back(response.generated());
  }
  return all;
}

Generated TextGenerator::generate(const Prompt& prompt, const TextOptions& options,
                                  const TextListener& listener) {
  return generate(std::span(&prompt, 1), options, listener)[0];
}

}  // namespace trainyard
