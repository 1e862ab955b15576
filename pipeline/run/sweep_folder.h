#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace trainyard {

struct SweepFacts {
  std::string metric;
  // By key, the "low" and "high" values that count as the ends of its range.
  nlohmann::json edges = nlohmann::json::object();
  std::int64_t planned = 0;  // trials, with those that are still to be proposed
};

struct ListedTrial {
  std::string id;
  std::string group;
  nlohmann::json swept;
};

constexpr const char* kProposalsFile = "proposals.json";

// A combination that an adaptive search has chosen.
struct Proposal {
  nlohmann::json point;  // values by key
  std::string group;     // of its trials, which tells whether the rest of the config has changed
};

// What the sweep knows of a trial that its run folder cannot tell.
struct TrialNotes {
  std::string failure;                              // of its latest launch
  int threads = 0;                                  // of its first
  nlohmann::json rungs = nlohmann::json::object();  // metrics, by the share of the steps
};

class SweepFolder {
 public:
  explicit SweepFolder(std::filesystem::path path) : path_(std::move(path)) {}

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path run_dir(const std::string& id) const {
    return path_ / "trials" / id;
  }
  [[nodiscard]] std::filesystem::path config_file(const std::string& id) const {
    return beside(id, ".toml");
  }
  [[nodiscard]] std::filesystem::path log_file(const std::string& id) const {
    return beside(id, ".log");
  }
  [[nodiscard]] std::filesystem::path lock_file(const std::string& id) const {
    return beside(id, ".lock");
  }

  [[nodiscard]] bool holds_sweep() const;
  // Refuses a place that holds anything else.
  void check() const;
  void write_index(const SweepFacts& facts, const std::vector<ListedTrial>& trials) const;
  [[nodiscard]] SweepFacts read_facts() const;
  [[nodiscard]] std::vector<ListedTrial> read_trials() const;

  [[nodiscard]] std::vector<Proposal> read_proposals() const;
  void write_proposals(const std::vector<Proposal>& proposals) const;

  // Blank if there are none, or they are damaged.
  [[nodiscard]] TrialNotes read_notes(const std::string& id) const;
  void write_notes(const std::string& id, const TrialNotes& notes) const;

 private:
  [[nodiscard]] std::filesystem::path beside(const std::string& id, const char* extension) const {
    return path_ / "launches" / (id + extension);
  }

  std::filesystem::path path_;
};

}  // namespace trainyard
