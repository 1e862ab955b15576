#pragma once

#include <cstdint>
#include <functional>

#include "data/corpus/corpus.h"
#include "data/shards/stream_writer.h"

namespace trainyard::data {

using BytesDone = std::function<void(std::int64_t done, std::int64_t total)>;

// Encodes on `threads` threads, with a bounded amount of text under way, and writes in order,
// from the writer's bookmark on.
void tokenize_split(Corpus& corpus, Split split, const Tokenizer& tokenizer, int threads,
                    TokenStreamWriter& writer, const BytesDone& progress);

// Encodes a split of examples in the same way, but writes nothing.
ExampleTally tally_examples(Corpus& corpus, Split split, const Tokenizer& tokenizer, int threads);

}  // namespace trainyard::data
