#include "pipeline/stages/corpus_spec.h"

#include <spdlog/spdlog.h>

#include <set>

#include "data/corpus/file_search.h"
#include "data/corpus/layouts.h"
#include "data/remote/url.h"
#include "data/text/log_once.h"
#include "data/text/plural.h"
#include "pipeline/run/console.h"
#include "pipeline/run/remote_inputs.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

std::string_view advice_for_missing(const AnySetting& setting, const fs::path& pattern) {
  if (fs::is_directory(pattern)) return "put your text into that folder";
  if (fs::exists(pattern))
    return "a pipe or device cannot be read twice, so save the text to a file";
  return setting.from_command_line()
             ? R"(check the path; a list is written as '["a.txt", "b.txt"]')"
             : "check the path, which in a config is relative to that config";
}

data::SearchResult download(const Setting<Paths>& setting, const std::string& url,
                            const Config& config, const Json& sources) {
  RemoteInput input{url, config.cache_dir(), {}, sources.value(url, Json())};
  for (const std::string pattern : config.data.exclude.value_or({})) {
    if (remote::is_url(pattern)) input.excluded.push_back(pattern);
  }
  data::SearchResult found{.is_explicit = data::names_packed_files(url)};
  for (const FetchedFile& file : fetch_input(setting, input)) {
    found.files.push_back(file.path);
    found.is_explicit |= file.url == url;
  }
  return found;
}

// `taken` holds the real paths of the files so far: a file counts once, for its first mention.
std::vector<data::CorpusFile> files_of(const Setting<Paths>& setting, const Config& config,
                                       const Json& sources, std::set<fs::path>& taken) {
  Paths excluded = config.files();
  excluded.insert(excluded.end(), {config.run_dir(), config.cache_dir()});
  const bool is_weighted = &setting == &config.data.train && config.data.weights.has_value();
  std::vector<data::CorpusFile> files;
  std::size_t source = 0;
  for (const fs::path& pattern : setting.value_or({})) {
    if (std::error_code no_path; fs::exists(pattern / "dataset_dict.json", no_path)) {
      setting.refuse(
          fmt::format("{0} holds several splits; name one, such as {0}/train", shown(pattern)));
    }
    const data::SearchResult found = remote::is_url(pattern.string())
                                         ? download(setting, pattern, config, sources)
                                         : data::search_files(pattern, excluded);
    Paths links = found.dangling_links;
    std::erase_if(links, [&](const fs::path& link) {
      return std::ranges::count(config.data.exclude.value_or({}), link) > 0;
    });
    if (!links.empty()) {
      warn_once(fmt::format("{}: skipping {} to nothing, such as {}", setting.key,
                            data::counted(std::ssize(links), "link"), shown(links[0])));
    }
    if (found.files.empty()) {
      setting.refuse(fmt::format("found no file at {}; {}", shown(pattern),
                                 advice_for_missing(setting, pattern)));
    }
    for (const fs::path& file : found.files) {
      if (file.string().ends_with("dataset_info.json") && !found.is_explicit &&
          !taken.contains(fs::canonical(file))) {
        warn_once(
            fmt::format("{}: {} holds a folder from save_to_disk, which a search does not read as "
                        "one; name that folder, or its files as data-*.arrow",
                        setting.key, shown(pattern)));
      }
      if (taken.insert(fs::canonical(file)).second)
        files.push_back({shown(file), !found.is_explicit, source});
    }
    if (is_weighted) ++source;
  }
  return files;
}

data::ReadOptions read_options(const DataSettings& settings) {
  const Json text_field = settings.text_field.value_or("");
  data::ReadOptions options{
      .format = data::format_named(*settings.format),
      .unit = data::document_unit(*settings.document),
      .text_field = {{text_field.begin(), text_field.end()}, settings.text_field.key},
      .decoding = {*settings.encoding, *settings.invalid_utf8 == "replace", /*has_settings=*/true},
      .quoted_cells = *settings.quoted_cells,
      .skips_bad_records = *settings.bad_records == "skip"};
  if (settings.prompt.has_value()) {
    options.examples = {data::FieldTemplate(*settings.prompt),
                        data::FieldTemplate(*settings.response)};
  } else if (settings.messages_field.has_value()) {
    options.examples = {.messages_field = *settings.messages_field};
  }
  return options;
}

data::CorpusSpec spec_by_settings(const Config& config, bool validation_only, const Json& sources) {
  const DataSettings& settings = config.data;
  data::CorpusSpec spec{.validation_fraction = settings.validation_fraction.value_or(0),
                        .options = read_options(settings),
                        .drops_duplicates = *settings.drop_duplicates,
                        .memo_folder = config.cache_dir()};
  std::set<fs::path> taken;
  for (const fs::path& pattern : settings.exclude.value_or({})) {
    if (std::error_code loop; remote::is_url(pattern.string()) ||
                              (fs::is_symlink(pattern, loop) && !fs::exists(pattern, loop)))
      continue;
    const Paths found = data::find_files(pattern, {});
    if (found.empty() && !fs::exists(pattern)) {
      warn_once(fmt::format(
          R"(data.exclude: {} matches nothing. Like any path it starts from the config's folder, so for any depth write "**/{}")",
          shown(pattern), pattern.filename().string()));
    }
    for (const fs::path& file : found) taken.insert(fs::canonical(file));
  }
  spec.validation_files = files_of(settings.validation, config, sources, taken);
  if (validation_only && settings.validation.has_value()) return spec;

  if (!settings.train.has_value()) {
    settings.train.refuse(fmt::format(
        "is not set; in {}, name your text under [data], as in train = [\"corpus/\"]{}",
        config.files().empty() ? "the config" : shown(config.files().back()),
        config.tasks.empty() ? "" : ". To score its tasks alone, use evaluate --model"));
  }
  spec.train_files = files_of(settings.train, config, sources, taken);
  if (spec.train_files.empty()) {
    settings.train.refuse(
        "names only files that are in data.validation or data.exclude; name other text, or use "
        "data.validation_fraction");
  }
  return spec;
}

void announce(const data::Layout& layout, const fs::path& file) {
  if (layout.has_text) {
    spdlog::warn(
        R"({} holds {}, but also a field "text", which alone is trained on. To fine-tune, set data.messages_field, or data.prompt and data.response; data.text_field = "text" ends this warning)",
        file.string(), layout.description);
    return;
  }
  spdlog::info("data: fine-tuning on {}, as found in {}", layout.description, file.string());
  if (!layout.unused_fields.empty())
    spdlog::info("data: these fields are not used: {:.400}",
                 without_controls(fmt::to_string(fmt::join(layout.unused_fields, ", "))));
  if (layout.may_lack_prompt) {
    spdlog::warn(
        R"(the pairs have no "prompt", so the responses' common start is taken for it. If it is in an unused field, set train.objective = "dpo", data.prompt and data.response)");
  }
}

void choose_layout(const Config& config, data::CorpusSpec& spec) {
  const DataSettings& settings = config.data;
  const std::string objective = *config.train.objective;
  data::ReadOptions& options = spec.options;
  if (options.examples) options.examples->holds_pairs = objective == "dpo";
  if (options.examples || settings.text_field.given()) return;
  for (const data::CorpusFile& file :
       spec.train_files.empty() ? spec.validation_files : spec.train_files) {
    if (options.format_for(file.path) == data::Format::kText ||
        data::is_skipped_as_binary(file, options))
      continue;
    auto layout = data::recognize_layout(file.path, options,
                                         {*settings.prompt_as_chat, objective != "next_token"});
    if (layout && objective == "dpo") layout->has_text = false;
    if (layout) announce(*layout, file.path);
    if (layout && !layout->has_text) options.examples = layout->format;
    return;
  }
}

void check_settings_apply(const Config& config, const std::optional<data::ExampleFormat>& format) {
  const DataSettings& settings = config.data;
  if (*settings.prompt_as_chat && !format)
    settings.prompt_as_chat.refuse(
        "is for prompts and responses; set data.prompt and data.response");
  if (settings.chat_template.has_value() && !(format && format->is_chat())) {
    settings.chat_template.refuse(
        format ? "is not used for plain prompts and responses; set data.prompt_as_chat = true too"
               : "is for chat records, and the data has none; set data.messages_field too");
  }
  if (format && config.train.tokens.has_value())
    config.train.tokens.refuse("examples differ in length; use train.epochs or train.steps");
}

void check_dpo_settings(const Config& config, bool holds_pairs) {
  constexpr const char* kNoPairs = R"(is for records with the fields "chosen" and "rejected")";
  if (!holds_pairs) {
    if (*config.train.objective == "dpo")
      config.train.objective.refuse(
          fmt::format("DPO {}; name such data, and no data.text_field", kNoPairs));
    if (config.dpo.beta.value != config.dpo.beta.default_value)
      config.dpo.beta.refuse(
          fmt::format(R"({}; remove it, or set train.objective = "dpo")", kNoPairs));
    return;
  }
  if (config.data.response.value_or("{chosen}").find("{chosen}") == std::string::npos)
    config.data.response.refuse("for DPO it must hold {chosen}, which stands for either response");
  if (*config.train.precision == "fp8")
    config.train.precision.refuse(
        "DPO compares log-probabilities with those of its reference, which is not scored in fp8; "
        "use bf16");
  if (config.checkpoint.best.value_or("validation.loss") != "validation.loss")
    config.checkpoint.best.refuse("for DPO it must be validation.loss");
}

}  // namespace

data::CorpusSpec corpus_spec(const Config& config, bool validation_only, const Json& sources) {
  data::CorpusSpec spec = spec_by_settings(config, validation_only, sources);
  choose_layout(config, spec);
  if (std::optional<data::ExampleFormat>& format = spec.options.examples)
    format->prompt_as_chat = *config.data.prompt_as_chat;
  check_settings_apply(config, spec.options.examples);
  check_dpo_settings(config, spec.options.examples && spec.options.examples->holds_pairs);
  return spec;
}

}  // namespace trainyard
