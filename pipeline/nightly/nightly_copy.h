#pragma once

#include <set>

#include "pipeline/nightly/nightly_folder.h"
#include "pipeline/sync/copies.h"
#include "pipeline/sync/mirror.h"

namespace trainyard::nightly {

// A nightly folder's copy in its mirror. The history decides which side is ahead.
class NightlyCopy {
 public:
  explicit NightlyCopy(const Config& config);

  // The folder, and the config's run or sweep if that is among the models. The caller holds the
  // lock.
  void restore() const;
  // Deletes the mirror's runs of all nights but these, if they are given. Returns the error if the
  // copy is incomplete.
  std::optional<std::string> push(std::optional<std::set<std::string>> kept_nights);

 private:
  enum class Ahead : std::uint8_t { kNeither, kLocal, kMirror };

  [[nodiscard]] Ahead compare(const Mirror& mirror) const;
  void note_agreement() const;
  void pull_folder() const;
  void pull_models() const;
  void push_folder(const std::optional<std::set<std::string>>& kept_nights);

  const Config& config_;
  NightlyFolder folder_;
  Copies copies_;
};

}  // namespace trainyard::nightly
