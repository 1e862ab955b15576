#include "pipeline/evaluate/tasks/task.h"

#include <fmt/format.h>

#include "data/corpus/documents.h"
#include "data/remote/url.h"
#include "data/text/log_once.h"
#include "data/text/plural.h"
#include "data/text/regex.h"
#include "data/text/white_space.h"
#include "pipeline/config/sources.h"
#include "pipeline/evaluate/tasks/cleanup.h"
#include "pipeline/evaluate/tasks/multiple_choice.h"
#include "pipeline/evaluate/tasks/questions.h"
#include "pipeline/evaluate/tasks/scorer.h"
#include "pipeline/run/remote_inputs.h"

namespace trainyard::tasks {
namespace {

Kind kind_of(const std::string& name) {
  if (name == "perplexity") return Kind::kPerplexity;
  if (name == "generate") return Kind::kGenerate;
  return name == "last_word" ? Kind::kLastWord : Kind::kMultipleChoice;
}

std::vector<std::string> read_texts(const TaskSettings& settings, const Path& path) {
  const bool whole_file = *settings.kind == "perplexity";
  const data::ReadOptions options{
      .unit = data::document_unit(settings.document.value_or(whole_file ? "file" : "line")),
      .text_field = {{*settings.text_field}, settings.text_field.key}};
  std::vector<std::string> texts;
  data::Omissions omissions;
  const auto take = [&](const data::Piece& piece) {
    (piece.starts_document ? texts.emplace_back() : texts.back()) += piece.text;
  };
  const Paths files = files_of(settings, path);
  for (const std::filesystem::path& file : files)
    data::read_documents(shown(file), options, take, omissions);
  for (const std::string& note : omissions.notes) warn_once(note);
  if (data::format_of(data::TextFile(files[0])) == data::Format::kText && !texts.empty() &&
      texts[0].starts_with("{\""))
    path.refuse(
        "holds JSON, but would be scored as plain text; give it a name that ends in .jsonl");
  return texts;
}

// As the harness counts: one more than there are gaps, also at the ends.
std::int64_t count_words(const std::string& text) {
  static const data::Regex gap(R"(\s+)");
  std::int64_t words = 1;
  gap.for_each_match(text, [&](std::string_view, std::string_view) { ++words; });
  return words;
}

std::vector<Item> read_items(const TaskSettings& settings, const Path& path, const Path& labels) {
  const Kind kind = kind_of(*settings.kind);
  if (kind == Kind::kMultipleChoice) return read_multiple_choice(settings, path, labels);
  if (kind == Kind::kGenerate) return read_open_questions(settings, path);
  std::vector<Item> items;
  for (const std::string& raw : read_texts(settings, path)) {
    const std::string text = clean_up(raw, *settings.cleanup);
    const std::size_t space = text.rfind(' ');
    if (kind == Kind::kPerplexity) {
      items.push_back(
          {.continuations = {text}, .bytes = std::ssize(raw), .words = count_words(raw)});
    } else if (space == std::string::npos || data::trim_end(text) != text) {
      path.refuse(fmt::format("item {} of {} does not end in a space and a word; fix or remove it",
                              items.size() + 1, shown(*path)));
    } else {
      items.push_back({text.substr(0, space), {text.substr(space)}});
    }
  }
  return items;
}

}  // namespace

std::string Item::context() const {
  std::string text = description;
  for (const Shot& shot : shots) text += shot.prompt + shot.continuation + "\n\n";
  return text + prompt;
}

Paths files_of(const TaskSettings& settings, const Path& path) {
  if (remote::is_url((*path).string())) {
    Paths files;
    for (const FetchedFile& file : fetch_input(path, {*path, settings.cache_dir}))
      files.push_back(file.path);
    return files;
  }
  if (std::filesystem::is_regular_file(*path)) return {*path};
  path.refuse(shown(*path) +
              " is not a file; put the data there, or fix the path, which in a config is "
              "relative to that config");
}

Task::Task(const TaskSettings& from)
    : settings(from),
      name(settings.name),
      kind(kind_of(*settings.kind)),
      items(read_items(settings, settings.path, settings.labels)) {
  if (items.empty()) settings.path.refuse(shown(*settings.path) + " holds no items");
  check_scorer(settings);
  const auto shots = static_cast<std::size_t>(settings.fewshot.value_or(0));
  const bool has_own_examples =
      settings.fewshot_path.has_value() && *settings.fewshot_path != *settings.path;
  std::vector<Item> examples;
  if (shots > 0) {
    examples = has_own_examples
                   ? read_items(settings, settings.fewshot_path, settings.fewshot_labels)
                   : items;
  }
  items.resize(std::min<std::int64_t>(std::ssize(items), settings.limit.value_or(types::kHuge)));
  for (Item& item : items) {
    std::vector<Shot> taken;
    for (auto example = examples.begin(); taken.size() < shots; ++example) {
      if (example == examples.end())
        settings.fewshot.refuse("is more than the " + data::counted(std::ssize(taken), "example") +
                                " to be had");
      if (example->description != item.description) continue;
      if (!has_own_examples && *example == item) continue;  // its copies too, as in the harness
      taken.push_back({example->prompt, example->continuations[example->answer]});
    }
    item.shots = std::move(taken);
  }
}

}  // namespace trainyard::tasks
