#pragma once

#include "pipeline/nightly/items.h"
#include "pipeline/nightly/nightly_folder.h"

namespace trainyard::nightly {

struct Accepted {
  Record record;
  ItemResults items;
};

// The results that --accept has taken, by model. The file needs nothing else, so it can be
// committed.
class BaselineFile {
 public:
  // A missing file has none. A damaged one is refused, unless it is about to be replaced.
  BaselineFile(std::filesystem::path file, bool accepting);

  [[nodiscard]] std::optional<Accepted> of(const std::string& model) const;
  void accept(const Accepted& accepted);
  void write() const;

 private:
  std::filesystem::path file_;
  Json models_ = Json::object();
  bool is_damaged_ = false;
};

// What one model must hold: for each metric the best of its accepted result and the nights that
// have passed since. So it never sinks but by --accept.
class Baseline {
 public:
  Baseline(const NightlyFolder& folder, std::optional<Accepted> accepted,
           std::vector<Record> earlier);

  [[nodiscard]] std::string acceptance() const {
    return accepted_ ? accepted_->record.acceptance : "";
  }
  // Why there is none for this metric of tonight's record; empty if there is one.
  [[nodiscard]] std::string lack(const Record& tonight, const std::string& metric) const;
  // Only without a lack.
  [[nodiscard]] const Record& best(const Record& tonight, const std::string& metric) const;
  [[nodiscard]] ItemResults items_of(const Record& best) const;

 private:
  const NightlyFolder& folder_;
  std::optional<Accepted> accepted_;
  std::vector<Record> passed_since_;
};

}  // namespace trainyard::nightly
