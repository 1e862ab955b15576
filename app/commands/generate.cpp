#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <iostream>
#include <utility>

#include "app/commands.h"
#include "app/sampling_flags.h"
#include "data/text/plural.h"
#include "pipeline/generate/prompt_file.h"
#include "pipeline/run/console.h"

namespace trainyard::app {
namespace {

struct GenerateFlags {
  std::string prompt;
  bool has_prompt = false;
  std::optional<std::string> file;
  bool is_chat = false;
  std::optional<std::string> system;
  SamplingFlags sampling;

  void declare(CLI::App& parser) {
    parser.add_option("--prompt", prompt, "The text to continue; with --chat, by default stdin")
        ->each([this](const std::string&) { has_prompt = true; });
    parser
        .add_option("--prompts", file,
                    "Many prompts, as records or lines; --prompt is then a template, like "
                    "'Q: {question}'. Prints JSON Lines")
        ->type_name("FILE")
        ->check(CLI::ExistingFile.description(""));
    CLI::Option* chat =
        parser.add_flag("--chat", is_chat, "Answer the prompt, through the model's chat template");
    parser.add_option("--system", system, "A system message before it")->needs(chat);
    sampling.declare(parser);
  }
};

data::RecordJson result_of(const data::RecordJson& prompt, const Generated& generated) {
  return {{"prompt", prompt},
          {"text", generated.text},
          {"tokens", generated.tokens},
          {"stop", generated.stop}};
}

std::string single_prompt(const GenerateFlags& flags) {
  if (flags.has_prompt || flags.file) return flags.prompt;
  if (!flags.is_chat) {
    // Reading it would block a script that leaves its stdin open.
    if (int unread = 0; ioctl(STDIN_FILENO, FIONREAD, &unread) == 0 && unread > 0)
      spdlog::warn("the prompt is empty, as only --chat reads a pipe; give one with --prompt");
    return "";
  }
  std::string text;
  if (isatty(STDIN_FILENO) == 0) text.assign(std::istreambuf_iterator<char>(std::cin), {});
  text.erase(text.find_last_not_of("\r\n") + 1);
  if (text.empty()) spdlog::warn("the message is empty; give one with --prompt, or through a pipe");
  return text;
}

Outcome generate_one(const LoadedModel& loaded, const std::string& text, const GenerateFlags& flags,
                     bool prints) {
  const data::Tokenizer& tokenizer = loaded.tokenizer;
  const Prompt prompt = flags.is_chat
                            ? chat_prompt(tokenizer, require_chat_template(tokenizer, "--chat"),
                                          first_turn(text, flags.system))
                            : text_prompt(tokenizer, text);
  // The prompt waits for the first text, so that a refused one leaves stdout empty.
  std::string unprinted = flags.is_chat ? "" : text;
  const TextListener print{.on_text = [&](std::size_t, const std::string& part) {
    if (prints) std::cout << std::exchange(unprinted, "") << part << std::flush;
  }};
  const Generated generated = TextGenerator(*loaded.model, tokenizer, loaded.free_bytes)
                                  .generate(prompt, flags.sampling.text, print);
  return {result_of(text, generated), unprinted + "\n"};
}

Outcome generate_many(const LoadedModel& loaded, const GenerateFlags& flags, bool prints) {
  const std::vector<PromptFile::Entry> entries =
      PromptFile{flags.file.value(), flags.has_prompt ? std::optional(flags.prompt) : std::nullopt,
                 flags.is_chat, flags.system}
          .read(loaded.tokenizer);
  std::vector<Prompt> prompts;
  prompts.reserve(entries.size());
  for (const PromptFile::Entry& entry : entries) prompts.push_back(entry.prompt);

  // Lines on the same terminal would tear the bar, and show the progress themselves.
  if (prints && isatty(STDOUT_FILENO) != 0) hide_progress();
  ProgressBar bar("generate", 0, static_cast<double>(entries.size()));
  std::vector<data::RecordJson> results(entries.size());
  std::int64_t done = 0;
  std::size_t printed = 0;
  const TextListener listener{.on_end = [&](std::size_t index, const Generated& generated) {
    results[index] = result_of(entries[index].shown, generated);
    ++done;
    bar.update(static_cast<double>(done), data::counted(done, "prompt"));
    while (prints && printed < results.size() && !results[printed].is_null()) {
      if (!(std::cout << results[printed++].dump() << '\n' << std::flush))
        throw std::runtime_error("cannot write to stdout");
    }
  }};
  TextGenerator(*loaded.model, loaded.tokenizer, loaded.free_bytes)
      .generate(prompts, flags.sampling.text, listener);
  return {{{"results", Json(data::RecordJson(results))}}, ""};
}

Outcome execute_generate(const GenerateFlags& flags, const CommonFlags& common) {
  const std::string prompt = single_prompt(flags);
  require_utf8(prompt);
  require_utf8(flags.system.value_or(""));
  return with_model(flags.sampling, common, prompt, [&](const LoadedModel& loaded) {
    return flags.file ? generate_many(loaded, flags, !common.json)
                      : generate_one(loaded, prompt, flags, !common.json);
  });
}

}  // namespace

Command generate_command() {
  return make_command("generate", "Sample text from a model, for one prompt or a file of them",
                      "runs/experiment --prompt 'Once upon a time'", execute_generate);
}

}  // namespace trainyard::app
