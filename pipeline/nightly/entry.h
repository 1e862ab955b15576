#pragma once

#include "pipeline/config/config.h"
#include "pipeline/nightly/nightly_folder.h"

namespace trainyard::nightly {

// Of what is scored, by "validation" or a task's name.
using Fingerprints = std::map<std::string, std::string>;

// Whether it has text or tasks to score on.
bool has_evaluation(const Config& config);
// It reads them, so it finds what is wrong with them.
Fingerprints evaluation_fingerprints(const Config& config);

// The nightly's config, as this process has it and as a child gets it.
struct Invocation {
  const Config& config;
  std::filesystem::path file;
  std::vector<Source> overrides;     // those that children get,
  std::vector<std::string> flags;    // and the same as words
  std::optional<Fingerprints> data;  // without any, each entry is scored as its own config says
};

// A signal or the time limit has come. What is done so far stays.
struct Stopped : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One of nightly.models.
class Entry {
 public:
  Entry(const Invocation& invocation, std::string name, std::filesystem::path source);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string describe_plan() const;
  // Trains it if it is a config, and scores it, unless that night has done either already.
  // Whatever goes wrong is the record's error.
  Record examine(const NightlyFolder& folder, const std::string& night);
  // After examine().
  [[nodiscard]] const Config& scoring_config() const;

 private:
  [[nodiscard]] std::vector<Source> own_sources() const;
  [[nodiscard]] std::filesystem::path train(const std::filesystem::path& parent) const;
  void score(const std::filesystem::path& named, const NightlyFolder& folder, Record& record);
  void run(std::vector<std::string> words) const;

  const Invocation& invocation_;
  std::string name_;
  std::filesystem::path source_;
  std::optional<Config> own_config_;
};

// Whether an entry names a config to train, and no model.
bool is_config(const std::filesystem::path& source);
// By name: nightly.models, or without any, the config's sweep or run as "main".
std::map<std::string, std::filesystem::path> listed_models(const Config& config);

}  // namespace trainyard::nightly
