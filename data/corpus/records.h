#pragma once

#include <optional>

#include "data/corpus/record.h"
#include "data/corpus/text_file.h"

namespace trainyard::data {

enum class Format : std::uint8_t { kText, kJson, kCsv, kTsv, kParquet, kArrow, kArchive };

// As data.format and the files' extensions have them; none for any other name.
std::optional<Format> format_named(std::string_view name);
std::string_view name_of(Format format);

// Parquet by its content, and the others by their names.
Format format_of(const TextFile& file);

// Like text or records, perhaps before the extension of a compressor.
bool is_named_for_reading(const std::filesystem::path& file);

struct RecordRequest {
  Format format = Format::kJson;
  WantedFields wanted;  // the others may be left out
  bool quoted_cells = true;
};

// Only one record is in memory at a time. Plain text is tried as JSON, but skipped in an archive.
void read_records(const TextFile& file, const RecordRequest& request, const RecordSink& sink);

}  // namespace trainyard::data
