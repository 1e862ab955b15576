#pragma once

#include <filesystem>

#include "data/corpus/record.h"
#include "data/corpus/text_file.h"

namespace trainyard::data {

// The wanted columns of each row of Parquet, or with `is_arrow` of an Arrow IPC file or stream. A
// record's line is its row, from 1. Their text is always UTF-8, whatever the file's decoding says.
void read_parquet_records(const TextFile& file, bool is_arrow, const WantedFields& wanted,
                          const RecordSink& sink);

}  // namespace trainyard::data
