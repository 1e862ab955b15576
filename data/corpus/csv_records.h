#pragma once

#include "data/corpus/csv_rows.h"
#include "data/corpus/record.h"

namespace trainyard::data {

// The wanted cells of each row, as strings. `usual` is the dialect that the file's name suggests.
void read_csv_records(const TextFile& file, CsvDialect usual, const WantedFields& wanted,
                      const RecordSink& sink);

}  // namespace trainyard::data
