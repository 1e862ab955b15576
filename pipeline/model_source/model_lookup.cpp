#include "pipeline/model_source/model_lookup.h"

#include <spdlog/spdlog.h>

#include <stdexcept>

#include "data/storage/checksums.h"
#include "data/storage/stored_json.h"
#include "data/text/log_once.h"
#include "models/formats/model_config.h"
#include "pipeline/checkpoint/folders.h"
#include "pipeline/config/sources.h"
#include "pipeline/report/ranking.h"
#include "pipeline/run/run_folder.h"
#include "pipeline/run/sweep_folder.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(const fs::path& named, const std::string& problem) {
  throw std::invalid_argument(shown(named) + ": " +
                              (fs::exists(named) ? problem : "does not exist; check the path"));
}

fs::path best_trial_of(const fs::path& sweep) {
  const report::Gathered trials = report::gather({sweep});
  for (const report::RunResult& trial : trials.runs) {
    if (trial.is_damaged) warn_once("a trial is left out of the ranking: " + trial.reason);
  }
  const report::Ranking ranking(trials);
  if (ranking.best() == nullptr) refuse(sweep, "has no finished trial yet; name one under trials/");
  return ranking.best()->folder;
}

fs::path checkpoint_in(const fs::path& named) {
  if (SweepFolder(named).holds_sweep()) return checkpoint_in(best_trial_of(named));
  if (is_checkpoint(named)) return named;
  const RunFolder run(named);
  if (!run.holds_run())
    refuse(named, "is no run folder or checkpoint; name one, such as runs/NAME");
  const std::optional<fs::path> newest = CheckpointFolders(run.checkpoints()).newest();
  if (!newest) {
    refuse(named, fs::exists(run.model()) ? "has finished, and kept no checkpoint; to start from "
                                            "its weights alone, name it as model.pretrained"
                                          : "has no checkpoint yet; train it first");
  }
  return *newest;
}

fs::path model_in(const fs::path& named) {
  if (SweepFolder(named).holds_sweep()) return model_in(best_trial_of(named));
  const RunFolder run(named);
  if (run.holds_run()) return fs::exists(run.model()) ? run.model() : checkpoint_in(named);
  if (!models::is_model_folder(named)) {
    refuse(named,
           "is no model; name a run folder, a checkpoint, or a folder with config.json or "
           "adapter_config.json");
  }
  return named;
}

// A run may rotate its newest checkpoint away between our finding and holding it.
HeldFolder find_and_hold(fs::path (*find)(const fs::path&), const fs::path& named) {
  for (;;) {
    const fs::path folder = find(named);
    if (std::optional<HeldFolder> held = HeldFolder::hold(folder)) return std::move(*held);
    if (fs::is_symlink(folder)) refuse(folder, "is a link that leads nowhere");
  }
}

void verify_model(const fs::path& folder) {
  if (!is_checkpoint(folder)) return data::verify_folder(folder);
  data::verify_checksums(folder, CheckpointRecord::read(folder).checksums,
                         data::is_weights_or_tokenizer);
}

}  // namespace

HeldFolder find_model(const fs::path& named, ModelParts parts) {
  if (named.string().find("/https:/") != std::string::npos)
    throw std::invalid_argument("a model is not named by its URL; write owner/model");
  HeldFolder model =
      find_and_hold(model_in, named.is_relative() ? download_model(named, parts) : named);
  for (;;) {
    try {
      if (parts == ModelParts::kAll || is_checkpoint(model.path())) verify_model(model.path());
      return model;
    } catch (const data::DamagedFile& damage) {
      const auto older = CheckpointFolders(model.path().parent_path()).before(model.path());
      std::optional<HeldFolder> held =
          older && model.path() != named ? HeldFolder::hold(*older) : std::nullopt;
      if (!held) throw;
      spdlog::warn("{}; taking the checkpoint before it", damage.what());
      model = std::move(*held);
    }
  }
}

HeldFolder find_checkpoint(const fs::path& named) { return find_and_hold(checkpoint_in, named); }

}  // namespace trainyard
