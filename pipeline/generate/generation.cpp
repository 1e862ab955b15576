#include "pipeline/generate/generation.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "data/chat/chat_template.h"
#include "models/layers/language_model.h"

namespace trainyard {
namespace {

std::vector<data::Token> encode_chat(const data::Tokenizer& tokenizer, const Prompt& prompt) {
  if (tokenizer.conventions().chat_template.empty()) {
    throw std::invalid_argument(
        "--chat: the model has no chat template; leave the flag out, or fine-tune it on examples "
        "first");
  }
  data::Example chat;
  if (prompt.system) chat.add("system", *prompt.system);
  chat.add("user", prompt.text);
  const std::vector<data::Token> tokens =
      tokenizer.encode(data::ChatTemplate(tokenizer, /*knows_date=*/true)
                           .render(chat, /*awaits_response=*/true)
                           .bytes,
                       data::TextKind::kMarkup);
  return tokens.empty() ? tokenizer.encode_prompt("") : tokens;
}

}  // namespace

Generated generate(const models::LanguageModel& model, const data::Tokenizer& tokenizer,
                   const Prompt& prompt, const SamplingOptions& options, const TextSink& sink) {
  std::vector<data::Token> tokens =
      prompt.is_chat ? encode_chat(tokenizer, prompt) : tokenizer.encode_prompt(prompt.text);
  tokenizer.require_embedding(std::ranges::max(tokens), model.spec().vocabulary, "the prompt");
  // Either may be the larger.
  const auto choices =
      static_cast<std::size_t>(std::min(tokenizer.size(), model.spec().vocabulary));
  const std::int64_t context =
      std::min(model.spec().context, std::ssize(tokens) + options.max_tokens);
  data::TextStream stream(tokenizer);
  if (!prompt.is_chat && !prompt.text.empty()) {
    for (const data::Token token : tokens) stream.push(token);
  }

  Generated generated;
  const auto emit = [&](const std::string& text) {
    generated.text += text;
    if (sink) sink(text);
  };
  models::KvCache cache(model.spec().layers, context);
  std::int64_t unseen = std::min(std::ssize(tokens), context);
  for (std::int64_t position = 0; position < options.max_tokens; ++position) {
    const at::Tensor input = at::tensor(at::ArrayRef(tokens).slice(tokens.size() - unseen));
    const at::Tensor logits = model.next_logits(input.to(model.placement().device), cache).cpu();
    const data::Token token =
        sample_token({logits.const_data_ptr<float>(), choices}, options, position);
    generated.ended = tokenizer.stops_at(token);
    if (generated.ended) break;
    tokens.push_back(token);
    generated.tokens.push_back(token);
    emit(stream.push(token));

    unseen = 1;
    if (cache.length() == context) {
      cache.clear();
      unseen = (context + 1) / 2;
    } else if (!model.can_extend(cache)) {
      unseen += cache.length();
      cache.clear();
    }
  }
  emit(stream.finish());
  return generated;
}

}  // namespace trainyard
