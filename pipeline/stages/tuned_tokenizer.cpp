#include "pipeline/stages/tuned_tokenizer.h"

#include <spdlog/spdlog.h>

#include "data/chat/example_encoder.h"
#include "data/corpus/pieces.h"
#include "data/corpus/text_file.h"
#include "pipeline/config/toml_text.h"

namespace trainyard {
namespace {

void warn_of_open_turns(const data::Tokenizer& tokenizer) {
  const std::vector<std::string> missing = data::missing_special_tokens(tokenizer);
  if (missing.empty()) {
    spdlog::warn(
        "the chat template has no token that closes a turn, so only a chat's last response is "
        "followed by EOS");
  } else {
    spdlog::warn(
        "the tokenizer spells the chat template's markers out in letters, so replies will not stop "
        "cleanly; set tokenizer.add_special_tokens = {}",
        toml_value(missing));
  }
}

}  // namespace

data::Tokenizer tuned_tokenizer(const Config& config, const data::Tokenizer& original,
                                const std::optional<data::ExampleFormat>& format) {
  data::Tokenizer tokenizer = original;
  if (!format) return tokenizer;
  if (const Path& file = config.data.chat_template; file.has_value()) {
    if (!std::filesystem::is_regular_file(*file))
      file.refuse(shown(*file) + " is not a file; name one that holds the Jinja template");
    const std::string source = data::TextFile(shown(*file)).read_all();
    if (data::is_blank(source)) file.refuse(shown(*file) + " is empty");
    tokenizer = tokenizer.with_chat_template(source);
  }
  return data::for_fine_tuning(tokenizer, *format);
}

void explain_tuning(const Config& config, const data::Tokenizer& original,
                    const data::Tokenizer& tuned,
                    const std::optional<data::ExampleFormat>& format) {
  if (!format) return;
  const std::string& before = original.conventions().chat_template;
  const std::string& after = tuned.conventions().chat_template;
  if (!format->is_chat()) {
    if (before.empty() || before == after) return;
    spdlog::info(
        "data: the prompt and response are plain text, and replace the model's chat template; "
        "data.prompt_as_chat = true would put them into it");
    return;
  }
  if (after.find("strftime_now") != std::string::npos)
    spdlog::info(
        "data: the chat template asks for the date, which in training is always 26 July 2024");
  if (!data::stops_after_turns(tuned)) warn_of_open_turns(tuned);
  if (tuned.conventions().stops == original.conventions().stops) return;
  const std::string& closer = tuned.name_of(tuned.conventions().stops.back());
  spdlog::info("data: {} closes a turn, so the model will stop there too", closer);
  if (*config.lora.rank > 0 && config.tokenizer.add_special_tokens.value_or({}).empty() &&
      !config.lora.also_train.has_value()) {
    spdlog::warn(
        "if the model has never been trained on {0}, a frozen head cannot learn it; list it in "
        "tokenizer.add_special_tokens, which trains the embedding and the head",
        closer);
  }
}

}  // namespace trainyard
