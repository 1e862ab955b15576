#include "data/corpus/file_set.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <span>

#include "data/corpus/odd_files.h"
#include "data/storage/content_hash.h"
#include "data/storage/files.h"

namespace trainyard::data {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileSet::Survey, hash, binaries)

namespace {

std::vector<std::filesystem::path> paths_of(const std::vector<CorpusFile>& files) {
  std::vector<std::filesystem::path> paths(files.size());
  std::ranges::transform(files, paths.begin(), &CorpusFile::path);
  return paths;
}

bool is_packed(const std::filesystem::path& file) {
  return is_named_as_archive(file) || lower_extension(file) == "arrow" ||
         is_xz_or_bzip2(File::for_reading(file).read_block(/*most=*/16));
}

void warn_of(const std::vector<std::string>& names, std::string_view problem,
             std::string_view advice) {
  constexpr std::size_t kMostNamed = 5;
  if (names.empty()) return;
  const std::size_t named = std::min(names.size(), kMostNamed);
  spdlog::warn("{}: {}{}; {}", problem, fmt::join(std::span(names).first(named), ", "),
               names.size() > named ? fmt::format(", and {} more", names.size() - named) : "",
               advice);
}

}  // namespace

// Skipping one that is named for reading would lose text, so it is read, or gets the reader's
// error.
bool is_skipped_as_binary(const CorpusFile& file, const ReadOptions& options) {
  return file.was_found && options.format_for(file.path) != Format::kParquet &&
         !is_named_for_reading(file.path) &&
         (is_packed(file.path) || TextFile(file.path, options.decoding).is_binary());
}

FileSet::FileSet(std::vector<CorpusFile> files, ReadOptions options,
                 const std::filesystem::path& memo_folder)
    : files_(std::move(files)),
      options_(std::move(options)),
      memo_folder_(memo_folder),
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
  if (survey_) return *survey_;
  std::string question = fmt::format("{} {}", options_.format ? name_of(*options_.format) : "auto",
                                     options_.decoding.encoding);
  for (const CorpusFile& file : files_)
    question += fmt::format(" {} {}", file.was_found, file.source);
  const Survey& found = survey_.emplace(
      memo_.recall("survey " + hash_text(question), [&] { return read_for_survey(); }));
  warn_of_odd_files(found);
  return found;
}

void FileSet::warn_of_odd_files(const Survey& found) const {
  std::vector<std::string> packed;
  std::vector<std::string> binary;
  std::vector<std::string> odd;
  for (std::size_t index = 0; index < files_.size(); ++index) {
    const CorpusFile& file = files_[index];
    if (found.binaries.contains(index)) {
      (is_packed(file.path) ? packed : binary).push_back(file.path);
    } else if (file.was_found && is_rarely_prose(kind_of_file(file.path))) {
      odd.push_back(file.path);
    }
  }
  warn_of(packed, "a search skips archives and Arrow files",
          R"(to read them, name them, or their extension as in "corpus/**/*.zip")");
  warn_of(binary, "skipping binary files",
          "if they belong to the corpus, save a spreadsheet as CSV, and a document as text");
  if (odd.size() < files_.size())
    warn_of(odd, "these are read as plain text too",
            "list them in data.exclude if they are no part of the corpus");
}

// A chmod changes a file's stamp too.
bool FileSet::has_changed() {
  if (!memo_.files_have_changed()) return false;
  if (!survey_) return true;
  const std::string before = survey_->hash;
  memo_ = Memo(memo_folder_, paths_of(files_));
  try {
    return read_for_survey().hash != before;
  } catch (const std::invalid_argument&) {
    return true;  // one is gone
  }
}

void FileSet::count_by_extension(nlohmann::json& counts) {
  for (std::size_t index = 0; index < files_.size(); ++index) {
    if (survey().binaries.contains(index)) continue;
    const std::filesystem::path& file = files_[index].path;
    nlohmann::json& count =
        counts.emplace(kind_of_file(file), nlohmann::json::object()).first.value();
    count = {{"files", count.value("files", 0) + 1},
             {"bytes", count.value("bytes", std::uintmax_t{0}) + std::filesystem::file_size(file)}};
  }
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
