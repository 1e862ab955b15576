#pragma once

#include <filesystem>

#include "data/corpus/record.h"

namespace trainyard::data {

// The wanted columns of each row. A record's line is its row, from 1.
void read_parquet_records(const std::filesystem::path& file, const WantedFields& wanted,
                          const RecordSink& sink);

}  // namespace trainyard::data
