#pragma once

#include <filesystem>

#include "data/corpus/record.h"
#include "data/corpus/text_file.h"

namespace trainyard::data {

// The wanted columns of each row. A record's line is its row, from 1. Parquet's text is always
// UTF-8, whatever the encoding of `decoding`.
void read_parquet_records(const std::filesystem::path& file, const Decoding& decoding,
                          const WantedFields& wanted, const RecordSink& sink);

}  // namespace trainyard::data
