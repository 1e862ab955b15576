#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>

#include "pipeline/checkpoint/held_folder.h"
#include "pipeline/stages/prepare.h"

namespace trainyard::sweep {

struct Trial {
  std::string id;
  Json swept;         // what the matrix sets, as it is written there
  std::string group;  // the same for trials that differ by their seed alone
  Source source;

  // As in "optimizer.lr=0.001 train.batch_size=16".
  [[nodiscard]] std::string describe() const;
  // Throws the error again, saying which trial it is about.
  [[noreturn]] void refuse(const std::invalid_argument& error) const;
};

// All trials of a sweep, checked. The config files are not read again.
class Trials {
 public:
  explicit Trials(std::vector<Source> sources);

  [[nodiscard]] const Config& base() const { return base_; }
  [[nodiscard]] const std::deque<Trial>& all() const { return trials_; }
  // With so many further combinations, each with all seeds.
  [[nodiscard]] std::size_t count_with(std::size_t points) const;
  [[nodiscard]] Config config_of(const Trial& trial) const;
  // Both into the sweep's folder.
  void write_config(const Trial& trial) const;
  void write_index(std::size_t points_to_come = 0) const;

  // Checks it, and gives it its id.
  Trial make(Source source);
  // Null if it is there already.
  const Trial* add(Trial trial);
  void clear();

  // Ids or their beginnings, with commas between.
  [[nodiscard]] std::vector<const Trial*> named(const std::string& ids) const;
  // "I/N", from 1.
  [[nodiscard]] std::vector<const Trial*> part(const std::string& which) const;

  // Fills the cache, once for all trials with the same data and tokenizer.
  void prepare_data(const Trial& trial);

 private:
  struct Inputs {
    Inputs(const Trials& trials, const Trial& trial);

    Config config;
    Preparation preparation;
    std::optional<HeldFolder> source;  // of train.from
    bool prepared = false;
  };

  Inputs& inputs_of(const Trial& trial, const Config& config);
  Json identify(Trial& trial);
  // Equal for trials that share one. `settings` is what identify() has returned.
  Json tokenizer_of(const Trial& trial, const Json& settings);

  std::set<Json> tokenizers_;
  std::vector<Source> sources_;
  Config base_;
  std::deque<Trial> trials_;  // which stay in place as more are added
  std::set<std::string> ids_;
  std::map<std::string, std::unique_ptr<Inputs>> inputs_;
};

}  // namespace trainyard::sweep
