#pragma once

#include "data/corpus/corpus.h"
#include "pipeline/config/config.h"

namespace trainyard {

// The files that [data] names, and how to read them. Where no field is set, the first file of
// records decides whether they are examples. With `validation_only`, data.validation is enough.
// `sources` are the versions of remote data that a run has recorded, by URL.
data::CorpusSpec corpus_spec(const Config& config, bool validation_only,
                             const Json& sources = Json::object());

}  // namespace trainyard
