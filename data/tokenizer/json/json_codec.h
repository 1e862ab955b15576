#pragma once

#include <memory>

#include "data/tokenizer/codec.h"

namespace trainyard::data {

// From the text of a tokenizer.json. What is wrong with it, or not supported, throws
// std::invalid_argument, for the caller to say where.
std::shared_ptr<const Codec> json_codec(std::string text);

}  // namespace trainyard::data
