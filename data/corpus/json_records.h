#pragma once

#include "data/corpus/record.h"
#include "data/corpus/text_file.h"

namespace trainyard::data {

// JSON Lines, one array of objects, or indented objects one after the other.
void read_json_records(const TextFile& file, const RecordSink& sink);

}  // namespace trainyard::data
