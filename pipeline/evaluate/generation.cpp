#include "pipeline/evaluate/generation.h"

#include <ATen/ATen.h>

#include "models/language_model.h"

namespace trainyard {

Generated generate(const models::LanguageModel& model, const data::Tokenizer& tokenizer,
                   const std::string& prompt, const SamplingOptions& options,
                   const TextSink& sink) {
  const std::int64_t context = model.spec().context;
  std::vector<data::Token> tokens{tokenizer.end_of_text()};
  tokenizer.encode(prompt, tokens);
  data::TextStream stream(tokenizer);
  for (const data::Token token : tokens) stream.push(token);

  Generated generated;
  const auto emit = [&](const std::string& text) {
    generated.text += text;
    if (sink) sink(text);
  };
  layers::KvCache cache(model.spec().layers, context);
  std::int64_t unseen = std::min(std::ssize(tokens), context);
  for (std::int64_t position = 0; position < options.max_tokens; ++position) {
    const at::Tensor input = at::tensor(at::ArrayRef(tokens).slice(tokens.size() - unseen));
    const at::Tensor logits =
        model.next_logits(input.unsqueeze(0).to(model.table().placement().device), cache).cpu();
    // A model may have more rows than its tokenizer has tokens.
    const data::Token token =
        sample_token({logits.const_data_ptr<float>(), static_cast<std::size_t>(tokenizer.size())},
                     options, position);
    generated.ended = token == tokenizer.end_of_text();
    if (generated.ended) break;
    tokens.push_back(token);
    generated.tokens.push_back(token);
    emit(stream.push(token));

    unseen = 1;
    if (cache.length() == context) {
      cache.clear();
      unseen = (context + 1) / 2;
    }
  }
  emit(stream.finish());
  return generated;
}

}  // namespace trainyard
