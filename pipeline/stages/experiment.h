#pragma once

#include <optional>

#include "pipeline/run/run_folder.h"
#include "pipeline/stages/prepare.h"
#include "pipeline/train/checkpoint_record.h"

namespace trainyard {

// A config and the run folder that it names: whether they belong together, and what is there.
// Nothing is written before open().
class Experiment {
 public:
  // With `restart`, a run that is there is ignored, and open() moves it aside.
  Experiment(const Config& config, bool restart);

  // Refuses a config that would change the result of the run that is there.
  void check() const;
  // Checks, prepares the data, and then holds the locked run folder, new or not.
  const PreparedData& open();
  // The first launch's precision stays the run's, whatever a later one has to use.
  void record_launch(const std::string& precision, const Json& launch);

  // The run's own, else that of train.from, else none yet.
  [[nodiscard]] std::optional<data::Tokenizer> fixed_tokenizer() const;
  // Where train.from starts this run; checked against the config.
  [[nodiscard]] std::filesystem::path source_checkpoint() const;
  // "auto" until training has first started.
  [[nodiscard]] std::string earlier_precision() const;

  [[nodiscard]] bool has_run() const { return manifest_.has_value(); }
  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const RunFolder& folder() const { return folder_; }
  [[nodiscard]] const Json& identity() const { return identity_; }
  [[nodiscard]] Preparation& preparation() { return preparation_; }

 private:
  [[nodiscard]] Json source_fingerprint() const;
  void write_settings();

  const Config& config_;
  bool restart_;
  RunFolder folder_;
  Preparation preparation_;
  std::optional<Manifest> manifest_;
  Json identity_;
  std::optional<PreparedData> data_;
};

}  // namespace trainyard
