#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/corpus/documents.h"

namespace trainyard::data {

enum class Split : std::uint8_t { kTrain, kValidation };

inline std::string_view name_of(Split split) {
  return split == Split::kTrain ? "train" : "validation";
}

struct CorpusSpec {
  std::vector<std::filesystem::path> train_files;
  std::vector<std::filesystem::path> validation_files;  // none: a share of the training files
  double validation_fraction = 0;
  ReadOptions options;
};

// The user's text as two splits.
class Corpus {
 public:
  explicit Corpus(CorpusSpec spec) : spec_(std::move(spec)) {}

  // Of the bytes in the files that the split comes from. Names and dates are not among them.
  const std::string& content_hash(Split split);
  // Of those bytes and the settings that turn them into the split's text.
  std::string fingerprint(Split split);
  // Reads every file once if it has not yet, so all that is wrong with them shows here.
  std::int64_t text_bytes(Split split);
  void read(Split split, const PieceSink& sink);
  [[nodiscard]] const std::optional<ExampleFormat>& example_format() const {
    return spec_.options.examples;
  }

 private:
  struct Sizes {
    std::int64_t train = 0;
    std::int64_t validation = 0;
    bool by_tail = false;  // else by a hash of each document
  };

  [[nodiscard]] bool holds_out() const { return spec_.validation_files.empty(); }
  [[nodiscard]] const std::vector<std::filesystem::path>& files_of(Split split) const;
  void read_files(Split split, const PieceSink& sink) const;
  void read_by_hash(const PieceSink& train, const PieceSink& validation) const;
  void read_by_tail(std::int64_t train_bytes, const PieceSink& train,
                    const PieceSink& validation) const;
  const Sizes& held_out_sizes();

  CorpusSpec spec_;
  std::map<Split, std::string> content_hashes_;
  std::map<Split, std::int64_t> bytes_of_files_;
  std::optional<Sizes> held_out_sizes_;
};

}  // namespace trainyard::data
