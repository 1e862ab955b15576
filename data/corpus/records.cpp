#include "data/corpus/records.h"

#include <algorithm>
#include <array>
#include <cctype>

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

constexpr std::array<FormatName, 7> kFormatNames{{{"text", Format::kText},
                                                  {"jsonl", Format::kJson},
                                                  {"ndjson", Format::kJson},
                                                  {"json", Format::kJson},
                                                  {"csv", Format::kCsv},
                                                  {"tsv", Format::kTsv},
                                                  {"parquet", Format::kParquet}}};

std::string lower_extension(const std::filesystem::path& file) {
  std::string extension = file.extension();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  return extension.erase(0, 1);
}

}  // namespace

std::optional<Format> format_named(std::string_view name) {
  const auto* known = std::ranges::find(kFormatNames, name, &FormatName::name);
  return known == kFormatNames.end() ? std::nullopt : std::optional(known->format);
}

std::string_view name_of(Format format) {
  return std::ranges::find(kFormatNames, format, &FormatName::format)->name;
}

Format format_of(const std::filesystem::path& file) {
  constexpr std::array kCompressed{"gz", "gzip", "zst", "zstd"};
  std::string extension = lower_extension(file);
  if (std::ranges::count(kCompressed, extension) > 0) extension = lower_extension(file.stem());
  // The byte after the mark starts the first page.
  if (File::for_reading(file).read_block(/*most=*/5) == "PAR1\x15") return Format::kParquet;
  return format_named(extension).value_or(Format::kText);
}

bool is_named_for_reading(const std::filesystem::path& file) {
  const auto is_known = [](const std::string& extension) {
    return extension == "txt" || format_named(extension);
  };
  return is_known(lower_extension(file)) || is_known(lower_extension(file.stem()));
}

void read_records(const TextFile& file, const RecordRequest& request, const RecordSink& sink) {
  if (request.format == Format::kParquet) {
    read_parquet_records(file.path(), file.decoding(), request.wanted, sink);
  } else if (request.format == Format::kCsv || request.format == Format::kTsv) {
    const CsvDialect usual{request.format == Format::kTsv ? '\t' : ',', request.quoted_cells};
    read_csv_records(file, usual, request.wanted, sink);
  } else {
    read_json_records(file, sink);
  }
}

}  // namespace trainyard::data
