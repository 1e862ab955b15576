#include "pipeline/evaluate/outputs.h"

#include <spdlog/spdlog.h>

#include "data/text/plural.h"
#include "pipeline/evaluate/tasks/requests.h"
#include "pipeline/run/console.h"

namespace trainyard {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Generated, text, tokens, stop)

namespace {

void cut_to_fit(std::vector<Prompt>& prompts, const TaskSettings& settings, std::int64_t context) {
  // The generator's window slides along an output that is longer than the context.
  const std::int64_t room =
      *settings.max_tokens < context ? context - *settings.max_tokens : context;
  std::int64_t cut = 0;
  for (Prompt& prompt : prompts) {
    if (std::ssize(prompt.tokens) <= room) continue;
    prompt.tokens.erase(prompt.tokens.begin(), prompt.tokens.end() - room);
    ++cut;
  }
  if (cut == 0) return;
  spdlog::warn(
      "{}: {} of {} prompts lose their start, as the context of {} tokens leaves them {}{}",
      settings.name, cut, prompts.size(), context, room,
      room < context ? "; a lower " + settings.max_tokens.key + " leaves more" : "");
}

}  // namespace

std::vector<Generated> generate_outputs(const LoadedModel& loaded, const tasks::Task& task,
                                        std::int64_t context, distributed::Group& group) {
  const TaskSettings& settings = task.settings;
  std::vector<Prompt> prompts = tasks::prompts_of(task, loaded.tokenizer);
  cut_to_fit(prompts, settings, context);
  const distributed::Share share = group.share_of(std::ssize(prompts));

  ProgressBar bar(task.name, 0, static_cast<double>(share.count));
  std::int64_t done = 0;
  distributed::Scope computing = group.during(distributed::Activity::kComputing);
  const TextListener listener{
      // Each token is a sign of progress for the watchdog.
      [&](std::size_t, const std::string&) {
        group.during(distributed::Activity::kComputing).reset();
      },
      [&](std::size_t, const Generated&) {
        ++done;
        bar.update(static_cast<double>(done), data::counted(done, "output"));
      }};
  const Json own =
      TextGenerator(*loaded.model, loaded.tokenizer, loaded.free_bytes)
          .generate(std::span(prompts).subspan(share.first, share.count),
                    {{.max_tokens = *settings.max_tokens, .temperature = 0}, *settings.stop},
                    listener);
  loaded.join();
  computing.reset();

  std::vector<Generated> all;
  for (const Json& part : group.gather(own)) {
    for (const Json& output : part) all.push_back(output.get<Generated>());
  }
  return all;
}

}  // namespace trainyard
