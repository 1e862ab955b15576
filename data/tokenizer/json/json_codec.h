#pragma once

#include <memory>
#include <nlohmann/json.hpp>

#include "data/tokenizer/codec.h"

namespace trainyard::data {

// From the text of a tokenizer.json. What is wrong with it, or not supported, throws
// std::invalid_argument, for the caller to say where. `listed_tokens` is the
// added_tokens_decoder of tokenizer_config.json, which may go on past the file's added tokens.
std::shared_ptr<const Codec> json_codec(std::string text, const nlohmann::json& listed_tokens = {});

}  // namespace trainyard::data
