#include "data/corpus/records.h"

#include <algorithm>
#include <array>

#include "data/corpus/archives.h"
#include "data/corpus/csv_records.h"
#include "data/corpus/json_records.h"
#include "data/corpus/parquet_records.h"
#include "data/storage/files.h"

namespace trainyard::data {
namespace {

struct FormatName {
  std::string_view name;
  Format format;
};

constexpr std::array<FormatName, 8> kFormatNames{{{"text", Format::kText},
                                                  {"jsonl", Format::kJson},
                                                  {"ndjson", Format::kJson},
                                                  {"json", Format::kJson},
                                                  {"csv", Format::kCsv},
                                                  {"tsv", Format::kTsv},
                                                  {"parquet", Format::kParquet},
                                                  {"arrow", Format::kArrow}}};

}  // namespace

std::optional<Format> format_named(std::string_view name) {
  const auto* known = std::ranges::find(kFormatNames, name, &FormatName::name);
  return known == kFormatNames.end() ? std::nullopt : std::optional(known->format);
}

std::string_view name_of(Format format) {
  if (format == Format::kArchive) return "archive";
  return std::ranges::find(kFormatNames, format, &FormatName::format)->name;
}

Format format_of(const TextFile& file) {
  constexpr std::array kCompressed{"gz", "gzip", "zst", "zstd", "xz", "bz2"};
  if (is_named_as_archive(file.path())) return Format::kArchive;
  std::string extension = lower_extension(file.path());
  if (std::ranges::count(kCompressed, extension) > 0)
    extension = lower_extension(file.path().stem());
  // The byte after the mark starts the first page.
  if (File::for_reading(file.location()).read_block(/*most=*/5) == "PAR1\x15")
    return Format::kParquet;
  return format_named(extension).value_or(Format::kText);
}

bool is_named_for_reading(const std::filesystem::path& file) {
  const auto is_known = [](const std::string& extension) {
    return extension == "txt" || format_named(extension).value_or(Format::kArrow) != Format::kArrow;
  };
  return is_known(lower_extension(file)) || is_known(lower_extension(file.stem()));
}

void read_records(const TextFile& file, const RecordRequest& request, const RecordSink& sink) {
  if (request.format == Format::kArchive) {
    for_each_member(file, [&](const TextFile& member) {
      const Format format = format_of(member);
      if (format == Format::kText || format == Format::kArchive) {
        sink.note(
            member.path().string() +
            ": is skipped, as its name is not that of a file of records, such as a.jsonl or a.csv");
      } else {
        read_records(member, {format, request.wanted, request.quoted_cells}, sink);
      }
    });
  } else if (request.format == Format::kParquet || request.format == Format::kArrow) {
    read_parquet_records(file, request.format == Format::kArrow, request.wanted, sink);
  } else if (request.format == Format::kCsv || request.format == Format::kTsv) {
    const CsvDialect usual{request.format == Format::kTsv ? '\t' : ',', request.quoted_cells};
    read_csv_records(file, usual, request.wanted, sink);
  } else {
    read_json_records(file, sink);
  }
}

}  // namespace trainyard::data
