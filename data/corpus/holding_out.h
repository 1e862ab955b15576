#pragma once

#include <cstdint>

#include "data/corpus/pieces.h"

// Sinks that deal a corpus to two others, which must outlive them.
namespace trainyard::data {

// The first piece decides for a document, so that equal documents land on one side.
PieceSink hold_out_by_hash(double fraction, const PieceSink& train, const PieceSink& validation);

// It may cut a document in two, but no example.
PieceSink hold_out_tail(std::int64_t train_bytes, const PieceSink& train,
                        const PieceSink& validation);

}  // namespace trainyard::data
