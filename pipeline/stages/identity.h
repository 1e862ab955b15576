#pragma once

#include <string>
#include <vector>

#include "data/corpus/corpus.h"
#include "pipeline/config/config.h"

// A run's identity is all that decides its weights, as an object by config key: the result
// settings with their derived values, and a fingerprint of the bytes for each input.
namespace trainyard {

// train.from and model.pretrained are left null: their fingerprints are for the caller to give.
Json identity_of(const Config& config, data::Corpus& corpus);

// The same for the scores: the settings under [evaluate], with the tasks' files by their content.
// It reads the tasks, so it finds what is wrong with them.
Json evaluation_identity(const Config& config);

struct Change {
  std::string key;
  std::string description;
};

// A key that an older release did not have counts as its default.
std::vector<Change> changes_between(const Config& config, const Json& earlier, const Json& now);

// One indented line each.
std::string listed(const std::vector<Change>& changes);

bool may_differ_from_source(const Change& change);
// Refuses a train.from whose run has other data or another model.
void check_can_go_on_from(const std::filesystem::path& checkpoint, const Config& config,
                          const Json& identity);

}  // namespace trainyard
