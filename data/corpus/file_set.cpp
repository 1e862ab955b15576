#include "data/corpus/file_set.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "data/storage/content_hash.h"

namespace trainyard::data {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileSet::Survey, hash, binaries)

namespace {

std::vector<std::filesystem::path> paths_of(const std::vector<CorpusFile>& files) {
  std::vector<std::filesystem::path> paths(files.size());
  std::ranges::transform(files, paths.begin(), &CorpusFile::path);
  return paths;
}

}  // namespace

// Skipping one that is named for reading would lose text, so it gets the reader's error.
bool is_skipped_as_binary(const CorpusFile& file, const ReadOptions& options) {
  return file.was_found && options.format_for(file.path) != Format::kParquet &&
         !is_named_for_reading(file.path) && TextFile(file.path, options.decoding).is_binary();
}

FileSet::FileSet(std::vector<CorpusFile> files, ReadOptions options,
                 const std::filesystem::path& memo_folder)
    : files_(std::move(files)),
      options_(std::move(options)),
      memo_(memo_folder, paths_of(files_)) {}

std::string FileSet::name() const {
  return files_.front().path.string() + (files_.size() > 1 ? " and the others" : "");
}

FileSet::Survey FileSet::read_for_survey() const {
  Survey found;
  ContentHash hash;
  for (std::size_t index = 0; index < files_.size(); ++index) {
    const CorpusFile& file = files_[index];
    const Format format = options_.format_for(file.path);
    if (is_skipped_as_binary(file, options_)) {
      found.binaries.insert(index);
    } else {
      hash.add(fmt::format("{} {}\n", hash_file(file.path), name_of(format)));
      if (file.source > 0) hash.add(fmt::format("of source {}\n", file.source));
    }
  }
  found.hash = hash.digest();
  return found;
}

const FileSet::Survey& FileSet::survey() {
  constexpr std::size_t kMostNamed = 5;
  if (survey_) return *survey_;
  std::string question = fmt::format("{} {}", options_.format ? name_of(*options_.format) : "auto",
                                     options_.decoding.encoding);
  for (const CorpusFile& file : files_)
    question += fmt::format(" {} {}", file.was_found, file.source);
  const Survey& found = survey_.emplace(
      memo_.recall("survey " + hash_text(question), [&] { return read_for_survey(); }));

  std::vector<std::string> names;
  for (const std::size_t index : found.binaries) {
    if (names.size() < kMostNamed) names.push_back(files_.at(index).path);
  }
  if (found.binaries.size() > kMostNamed)
    names.push_back(fmt::format("and {} more", found.binaries.size() - kMostNamed));
  if (!names.empty())
    spdlog::warn(
        "passing over what is binary: {}; save a spreadsheet as CSV, and a document as text",
        fmt::join(names, ", "));
  return found;
}

void FileSet::read(const PieceSink& sink, Omissions& omissions) {
  for (std::size_t index = 0; index < files_.size(); ++index) {
    if (survey().binaries.contains(index)) continue;
    const auto label = [&](Piece piece) {
      piece.source = files_[index].source;
      sink(piece);
    };
    read_documents(files_[index].path, options_, label, omissions);
  }
}

}  // namespace trainyard::data
