#include <spdlog/spdlog.h>
#include <unistd.h>

#include <iostream>

#include "app/commands.h"
#include "app/sampling_flags.h"
#include "data/corpus/text_file.h"
#include "data/text/white_space.h"
#include "pipeline/generate/conversation.h"
#include "pipeline/run/console.h"

namespace trainyard::app {
namespace {

struct ChatFlags {
  std::optional<std::string> system;
  SamplingFlags sampling{.text = {{.max_tokens = 1024}}};

  void declare(CLI::App& parser) {
    parser.add_option("--system", system, "A system message that starts the conversation");
    sampling.declare(parser);
  }
};

// A line that ends in a backslash goes on in the next. Empty at the end of the input.
std::optional<std::string> read_message(bool asks) {
  std::optional<std::string> message;
  for (bool goes_on = true; goes_on;) {
    if (asks) std::cerr << (message ? "  " : "\n> ") << std::flush;
    std::string line;
    if (!std::getline(std::cin, line)) break;
    if (line.starts_with(data::kByteOrderMark)) line.erase(0, data::kByteOrderMark.size());
    if (line.ends_with('\r')) line.pop_back();
    goes_on = line.ends_with('\\');
    if (goes_on) line.back() = '\n';
    message = message.value_or("") + line;
  }
  return message;
}

Outcome converse(const LoadedModel& loaded, const ChatFlags& flags, bool prints) {
  Conversation conversation(*loaded.model, loaded.tokenizer, loaded.free_bytes, flags.system);
  const bool asks = isatty(STDIN_FILENO) != 0;
  if (asks) std::cerr << "Type a message. /clear starts afresh, and /exit or Ctrl-D ends.\n";
  const TextListener print{.on_text = [&](std::size_t, const std::string& part) {
    if (prints) std::cout << without_controls(part, "\n\t") << std::flush;
  }};
  while (const std::optional<std::string> message = read_message(asks)) {
    require_utf8(*message);
    const std::string_view word = data::trim(*message);
    if (word == "/exit") break;
    if (word == "/clear") {
      conversation.clear();
    } else if (!word.empty()) {
      const Generated response = conversation.answer(*message, flags.sampling.text, print);
      if (prints) std::cout << '\n' << std::flush;
      if (response.stop == "max_tokens") spdlog::warn("the response was cut off by --max-tokens");
    }
  }
  return {{{"messages", Json(data::RecordJson(conversation.messages()))}}, ""};
}

Outcome execute_chat(const ChatFlags& flags, const CommonFlags& common) {
  require_utf8(flags.system.value_or(""));
  return with_model(
      flags.sampling, common, flags.system.value_or(""),
      [&](const LoadedModel& loaded) { return converse(loaded, flags, !common.json); });
}

}  // namespace

Command chat_command() {
  return make_command("chat", "Talk to a model in the terminal", "runs/experiment", execute_chat);
}

}  // namespace trainyard::app
