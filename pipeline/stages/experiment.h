#pragma once

#include <optional>

#include "pipeline/checkpoint/folders.h"
#include "pipeline/checkpoint/held_folder.h"
#include "pipeline/distributed/membership.h"
#include "pipeline/run/run_folder.h"
#include "pipeline/run/summary.h"
#include "pipeline/stages/prepare.h"

namespace trainyard {

// A config and the run folder that it names: whether they belong together, and what is there.
// Nothing is written before open().
class Experiment {
 public:
  // With `restart`, a run that is there is ignored, and open() moves it aside: unless this
  // same job has started it, and has been restarted by its launcher since.
  Experiment(const Config& config, bool restart, distributed::Membership member = {});

  // Refuses a config that would change the result of the run that is there.
  void check() const;
  // Checks, prepares the data, and then holds the locked run folder, new or not.
  const PreparedData& open();
  // The first launch's precision stays the run's, whatever a later one has to use.
  void record_launch(const std::string& precision, const Json& launch, std::int64_t total_steps);

  // Writes the summary, and the page that shows it.
  void conclude(const Summary& summary) const;

  // The run's own, else that of train.from, else none yet.
  [[nodiscard]] std::optional<data::Tokenizer> fixed_tokenizer() const;
  // Where train.from starts this run; checked against the config, and held until it is released.
  [[nodiscard]] std::filesystem::path source_checkpoint() const;
  void release_source();
  // Of one of the run's checkpoints or its model/, with the base if it is an adapter.
  [[nodiscard]] models::ModelFiles files_of(const std::filesystem::path& own) const;
  // What is trained, for a tokenizer of that size.
  [[nodiscard]] models::ModelSpec model_spec(std::int64_t vocabulary);
  // "auto" until training has first started.
  [[nodiscard]] std::string earlier_precision() const;

  [[nodiscard]] bool has_run() const { return manifest_.has_value(); }
  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const RunFolder& folder() const { return folder_; }
  [[nodiscard]] const Json& identity() const { return identity_; }
  [[nodiscard]] Preparation& preparation() { return preparation_; }

  // Called once a stage holds the run folder, and its logs only grow.
  std::function<void()> on_writing = [] {};

 private:
  [[nodiscard]] bool has_older_encoding() const;
  // Whether `now` is the source that the run has started from, or is gone.
  [[nodiscard]] bool is_earlier_source(const std::filesystem::path& now,
                                       const std::filesystem::path& earlier) const;
  [[nodiscard]] std::optional<std::filesystem::path> own_weights() const;
  [[nodiscard]] Json source_fingerprint() const;
  Json pretrained_fingerprint();
  void write_settings();

  const Config& config_;
  distributed::Membership member_;
  RunFolder folder_;
  bool restart_;
  std::optional<Manifest> manifest_;
  Preparation preparation_;
  mutable std::optional<HeldFolder> source_;
  Json identity_;
  std::optional<PreparedData> data_;
};

}  // namespace trainyard
