#include "pipeline/stages/model_lookup.h"

#include <stdexcept>

#include "pipeline/config/sources.h"
#include "pipeline/run/run_folder.h"
#include "pipeline/train/checkpoint_record.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(const fs::path& named, const std::string& problem) {
  throw std::invalid_argument(shown(named) + ": " +
                              (fs::exists(named) ? problem : "does not exist; check the path"));
}

}  // namespace

fs::path find_checkpoint(const fs::path& named) {
  if (is_checkpoint(named)) return named;
  const RunFolder run(named);
  if (!run.holds_run())
    refuse(named, "is no run folder or checkpoint; name one, such as runs/NAME");
  const std::optional<fs::path> newest = CheckpointShelf(run.checkpoints()).newest();
  if (!newest) refuse(named, "has no checkpoint yet; train it first");
  return *newest;
}

fs::path find_model(const fs::path& named) {
  const RunFolder run(named);
  if (run.holds_run()) return fs::exists(run.model()) ? run.model() : find_checkpoint(named);
  if (!fs::exists(named / "config.json")) {
    refuse(named, "is no model; name a run folder, a checkpoint, or a folder with config.json");
  }
  return named;
}

data::Tokenizer tokenizer_of_model(const fs::path& folder) {
  if (!fs::exists(folder / data::kTokenizerFile)) {
    refuse(folder,
           "has no tokenizer.model; only models with a SentencePiece tokenizer are supported");
  }
  return data::Tokenizer::load(folder / data::kTokenizerFile);
}

}  // namespace trainyard
