#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "app/commands.h"
#include "app/sample_chats.h"
#include "data/storage/files.h"
#include "data/text/regex.h"
#include "pipeline/config/sources.h"
#include "pipeline/config/toml_text.h"
#include "pipeline/model_source/model_lookup.h"
#include "pipeline/run/console.h"

namespace trainyard::app {
namespace {

struct InitFlags {
  std::string folder;
  std::optional<std::string> model;

  void declare(CLI::App& parser) {
    parser.add_option("DIR", folder, "Where to write it; by default here");
    parser.add_option("--finetune", model, "Fine-tune this model on chats, with LoRA")
        ->type_name("MODEL")
        ->check([](const std::string& name) { return name.empty() ? "is empty" : ""; });
  }
};

constexpr std::string_view kTemplate =
    R"(# `trainyard run experiment.toml` prepares, trains and evaluates. The results go to
# runs/experiment under the working directory; --name gives another folder.
# `trainyard settings` lists every key. Paths are relative to this file.

[data]
train = ["corpus/"]     # files, folders or globs: text, JSON, CSV or Parquet
document = "file"       # what one document is in plain text; or "line", "paragraph"
# text_field = "text"   # the field or column with the text, in the other formats

[tokenizer]
vocab_size = 4096       # trains SentencePiece; or path = "my.model"

[model]
architecture = "llama"  # or "gpt2", "qwen3", "gemma3_text" and others
size = "tiny"           # suits a CPU; "small", "medium" and "large" want a GPU

[train]
steps = 1000            # or epochs, or tokens
batch_size = 16         # sequences in one optimizer step

[optimizer]
lr = 3e-3               # larger models need less: about 6e-4 for "small"

# [[nightly.gates]]     # `trainyard nightly` then exits with 3 when the model gets worse
# metric = "validation.bits_per_byte"
# max_regression = 0.02
)";

constexpr std::string_view kFineTuningTemplate =
    R"(# `trainyard run experiment.toml` fine-tunes and evaluates. The adapter goes to
# runs/experiment/model under the working directory; --name gives another folder.
# `trainyard preview experiment.toml` shows what is trained.
# `trainyard settings` lists every key. Paths are relative to this file.

[model]
pretrained = {}
# context = 2048           # longer chats are cut short; by default 1024
# quantize = "nf4"         # QLoRA: the frozen weights in 4 bits

[lora]
rank = 16                  # 0 trains all weights

[data]
train = ["chats.jsonl"]    # replace these samples: messages, ShareGPT or Alpaca records
validation_fraction = 0.1  # or validation = ["held-out.jsonl"]

[train]
epochs = 3
batch_size = 8             # chats in one optimizer step

[optimizer]
lr = 2e-4                  # about 5e-5 for all weights

[evaluate]
sample_prompt = "What does a signalman do?"
)";

namespace fs = std::filesystem;

// A model on the hub is not looked at, so that this needs no network.
std::string fine_tuning_config(const std::string& named, const fs::path& folder) {
  const fs::path model = resolve_model(fs::current_path(), named);
  if (model.is_relative()) return fmt::format(kFineTuningTemplate, toml_value(named));
  find_model(model);
  return fmt::format(kFineTuningTemplate,
                     toml_value((fs::path(".") / fs::relative(model, folder)).string()));
}

bool holds_project(const fs::path& folder, std::ptrdiff_t depth) {
  std::error_code unreadable;
  if (fs::exists(folder / "experiment.toml", unreadable)) return true;
  return depth > 0 && std::ranges::any_of(
                          fs::directory_iterator(folder, unreadable),
                          [&](const fs::path& inside) { return holds_project(inside, depth - 1); });
}

// Each experiment.toml would go to runs/experiment, so only the first project here may.
std::string with_own_run_folder(const std::string& config, const fs::path& folder) {
  const fs::path here = fs::current_path();
  const fs::path relative = folder.lexically_relative(here);
  const std::ptrdiff_t depth =
      std::clamp<std::ptrdiff_t>(std::distance(relative.begin(), relative.end()), 2, 3);
  if (folder == here || !holds_project(here, depth)) return config;
  const std::string name =
      data::replace_all(data::replace_all(relative.string(), "../", ""), "/", "-");
  const fs::path run = fs::path("runs") / (name == "experiment" ? "experiment-2" : name);
  const std::size_t mention = config.find("runs/experiment");
  return fmt::format(
      "{}\n[run]\ndir = {}  # as another project has runs/experiment\n",
      std::string(config).replace(mention, std::strlen("runs/experiment"), without_controls(run)),
      toml_value((here / run).lexically_relative(folder).string()));
}

Outcome execute_init(const InitFlags& flags, const CommonFlags& common) {
  const fs::path folder = resolve_path(fs::current_path(), flags.folder);
  const fs::path file = folder / "experiment.toml";
  if (fs::exists(folder) && !fs::is_directory(folder)) {
    throw std::invalid_argument(shown(folder) + ": is a file; name a folder");
  }
  if (fs::exists(file))
    throw std::invalid_argument(shown(file) + ": exists already; edit it, or name another folder");
  const std::string config = with_own_run_folder(
      flags.model ? fine_tuning_config(*flags.model, folder) : std::string(kTemplate), folder);
  if (common.dry_run) return {{{"config", file}}, fmt::format("Would write {}\n", shown(file))};
  if (flags.model) {
    const fs::path chats = folder / "chats.jsonl";
    fs::create_directories(folder);
    if (!fs::exists(chats)) data::write_atomically(chats, sample_chats());
    data::write_atomically(file, config);
    return {{{"config", file}},
            fmt::format("Wrote {0}. It trains on the chats in {1}:\n  trainyard run {0}\n",
                        shown(file), shown(chats))};
  }
  fs::create_directories(folder / "corpus");
  data::write_atomically(file, config);
  return {{{"config", file}},
          fmt::format("Wrote {0}. Put your text into {1}/, then:\n  trainyard run {0}\n",
                      shown(file), shown(folder / "corpus"))};
}

}  // namespace

Command init_command() {
  return make_command("init", "Write a short commented config to start from",
                      "my-project --finetune HuggingFaceTB/SmolLM2-135M-Instruct", execute_init);
}

}  // namespace trainyard::app
