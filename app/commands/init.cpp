#include <fmt/format.h>

#include "app/commands.h"
#include "data/storage/files.h"
#include "pipeline/config/sources.h"

namespace trainyard::app {
namespace {

struct InitFlags {
  std::string folder;

  void declare(CLI::App& parser) {
    parser.add_option("DIR", folder, "Where to write it; by default here");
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

Outcome execute_init(const InitFlags& flags, const CommonFlags& common) {
  namespace fs = std::filesystem;
  const fs::path folder = resolve_path(fs::current_path(), flags.folder);
  const fs::path file = folder / "experiment.toml";
  if (fs::exists(folder) && !fs::is_directory(folder)) {
    throw std::invalid_argument(shown(folder) + ": is a file; name a folder");
  }
  if (fs::exists(file))
    throw std::invalid_argument(shown(file) + ": exists already; edit it, or name another folder");
  if (common.dry_run) return {{{"config", file}}, fmt::format("Would write {}\n", shown(file))};
  fs::create_directories(folder / "corpus");
  data::write_atomically(file, kTemplate);
  return {{{"config", file}},
          fmt::format("Wrote {0}. Put your text into {1}/, then:\n  trainyard run {0}\n",
                      shown(file), shown(folder / "corpus"))};
}

}  // namespace

Command init_command() {
  return make_command("init", "Write a short commented config to start from", "my-project",
                      execute_init);
}

}  // namespace trainyard::app
