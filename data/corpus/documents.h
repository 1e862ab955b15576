#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "data/corpus/archives.h"
#include "data/corpus/examples.h"
#include "data/corpus/pieces.h"
#include "data/corpus/records.h"

namespace trainyard::data {

enum class DocumentUnit : std::uint8_t { kFile, kLine, kParagraph };

// From "file", "line" or "paragraph".
DocumentUnit document_unit(std::string_view name);

struct ReadOptions {
  std::optional<Format> format;  // none: by each file's name
  DocumentUnit unit = DocumentUnit::kFile;
  WantedField text_field{{"text"}, "data.text_field"};
  Decoding decoding;
  bool quoted_cells = true;
  bool skips_bad_records = false;
  std::optional<ExampleFormat> examples;  // in place of text_field

  // `format` is for the files in an archive.
  [[nodiscard]] Format format_for(const TextFile& file) const {
    return format && !is_named_as_archive(file.path()) ? *format : format_of(file);
  }
  [[nodiscard]] Format format_for(const std::filesystem::path& file) const {
    return format_for(TextFile(file));
  }
};

constexpr std::string_view kAdviceToSkip =
    R"(. To go on without such records, set data.bad_records = "skip")";

// What a reading has skipped.
struct Omissions {
  std::int64_t bad_records = 0;
  std::int64_t empty_records = 0;
  std::int64_t repeated_headers = 0;
  std::vector<std::string> notes;  // the first few
  LackingFields lacking;

  void note(const std::string& text);
};

// What is wrong with the file throws std::invalid_argument, with its line.
void read_documents(const std::filesystem::path& file, const ReadOptions& options,
                    const PieceSink& sink, Omissions& omissions);

// After all files: refuses a field of data.prompt that none of their records has.
void check_no_field_is_lacking(const Omissions& omissions);

}  // namespace trainyard::data
