#pragma once

#include <memory>

#include "data/tokenizer/codec.h"

namespace trainyard::data {

// What is no usable SentencePiece model throws std::invalid_argument, for the caller to say where.
std::shared_ptr<const Codec> sentencepiece_codec(std::string serialized, bool adds_bos = false);

}  // namespace trainyard::data
