#pragma once

#include <set>

#include "data/corpus/documents.h"
#include "data/storage/memo.h"

namespace trainyard::data {

struct CorpusFile {
  std::filesystem::path path;
  bool was_found = false;  // in a folder or by a glob, and so skipped if it is binary or packed
  std::size_t source = 0;  // among those that are mixed by weight
};

bool is_skipped_as_binary(const CorpusFile& file, const ReadOptions& options);

// The files of data.train or of data.validation.
class FileSet {
 public:
  FileSet(std::vector<CorpusFile> files, ReadOptions options,
          const std::filesystem::path& memo_folder);

  [[nodiscard]] bool empty() const { return files_.empty(); }
  // For a message.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] Memo& memo() { return memo_; }
  // In their content, since content_hash().
  bool has_changed();
  // Adds the `files` and `bytes` of those that are read, by their extension.
  void count_by_extension(nlohmann::json& counts);

  // Of their bytes, formats and sources. Names and dates are not among them.
  const std::string& content_hash() { return survey().hash; }
  std::int64_t binary_count() { return std::ssize(survey().binaries); }
  void read(const PieceSink& sink, Omissions& omissions);

  struct Survey {
    std::string hash;
    std::set<std::size_t> binaries;
  };

 private:
  const Survey& survey();
  [[nodiscard]] Survey read_for_survey() const;
  void warn_of_odd_files(const Survey& found) const;

  std::vector<CorpusFile> files_;
  ReadOptions options_;
  std::filesystem::path memo_folder_;
  Memo memo_;
  std::optional<Survey> survey_;
};

}  // namespace trainyard::data
