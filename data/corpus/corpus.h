#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/corpus/file_set.h"

namespace trainyard::data {

enum class Split : std::uint8_t { kTrain, kValidation };

inline std::string_view name_of(Split split) {
  return split == Split::kTrain ? "train" : "validation";
}

struct CorpusSpec {
  std::vector<CorpusFile> train_files;
  std::vector<CorpusFile> validation_files;  // none: a share of the training files
  double validation_fraction = 0;
  ReadOptions options;
  bool drops_duplicates = false;
  std::filesystem::path memo_folder;  // none: nothing is remembered
};

constexpr std::int64_t kNoTail = -1;

// What reading all files shows.
struct Census {
  std::int64_t train_bytes = 0;
  std::int64_t validation_bytes = 0;
  std::int64_t tail_from = kNoTail;  // the byte from which all is held out
  Omissions omissions;
  std::int64_t binary_files = 0;
  std::int64_t dropped_duplicates = 0;
  std::int64_t validation_in_train = 0;  // documents
};

// The user's text as two splits.
class Corpus {
 public:
  explicit Corpus(CorpusSpec spec);

  // Of the files that the split comes from.
  const std::string& content_hash(Split split) { return files_of(split).content_hash(); }
  // Of those and the settings that turn them into the split's text.
  std::string fingerprint(Split split);
  // These two read every file if they have not yet, so all that is wrong with them shows here.
  const Census& census();
  std::int64_t text_bytes(Split split);
  void read(Split split, const PieceSink& sink);
  nlohmann::json count_by_extension();
  [[nodiscard]] bool skips_bad_records() const { return options_.skips_bad_records; }
  [[nodiscard]] const std::optional<ExampleFormat>& example_format() const {
    return options_.examples;
  }

  // What a changing file gave must not be kept under the name of its old content.
  void check_unchanged();
  // Spares later launches the reading. The memo folder must exist.
  void remember();

 private:
  [[nodiscard]] bool holds_out() const { return validation_.empty(); }
  FileSet& files_of(Split split) {
    return split == Split::kTrain || holds_out() ? train_ : validation_;
  }
  // By document of the training files.
  const std::vector<bool>& duplicates();
  void read_without_duplicates(const PieceSink& sink, Omissions& omissions);
  void read_both(std::int64_t tail_from, const PieceSink& train, const PieceSink& validation,
                 Omissions& omissions);
  Census count(std::int64_t tail_from);
  Census take_census();

  FileSet train_;
  FileSet validation_;
  double validation_fraction_;
  ReadOptions options_;
  bool drops_duplicates_;
  std::optional<std::vector<bool>> duplicates_;
  std::optional<Census> census_;
};

}  // namespace trainyard::data
