#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace trainyard::data {

// What reading some files has shown, kept for as long as their sizes, times and inodes stay.
class Memo {
 public:
  // It looks at the files now, before they are read.
  Memo(const std::filesystem::path& folder, std::vector<std::filesystem::path> files);

  // Calls `find_out` unless the answer is known.
  template <class FindOut>
  auto recall(const std::string& question, const FindOut& find_out) {
    if (!answers_.contains(question)) {
      const nlohmann::json answer = find_out();
      answers_[question] = answer;
      has_news_ = true;
    }
    return answers_[question].get<decltype(find_out())>();
  }

  [[nodiscard]] bool files_have_changed() const;
  // For the process that has just written the files itself.
  void trust_recent_times() { times_are_telling_ = true; }
  // Only if the files are worth it. Failing is no error.
  void save();

 private:
  std::vector<std::filesystem::path> files_;
  std::filesystem::path file_;
  std::string stamp_;
  bool is_worth_saving_ = false;
  bool times_are_telling_ = false;
  nlohmann::json answers_ = nlohmann::json::object();
  bool has_news_ = false;
};

}  // namespace trainyard::data
